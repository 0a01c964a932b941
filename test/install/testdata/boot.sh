#!/bin/sh
# Becomes the systemd of a throwaway copy of this host. Whatever is written to /etc, /usr, /var,
# /tmp or /run stays in memory, and ends with this process.
set -eu
if [ $$ != 1 ]; then
	echo "boot.sh is only for the namespaces that host_test.go makes" >&2
	exit 1
fi

mount --make-rprivate /
mount -t proc proc /proc
mount -t tmpfs -o mode=755 run /run
for dir in etc usr var tmp; do
	mkdir -p /run/layers/$dir/upper /run/layers/$dir/work
	chmod --reference=/$dir /run/layers/$dir/upper
	mount -t overlay -o lowerdir=/$dir,upperdir=/run/layers/$dir/upper,workdir=/run/layers/$dir/work overlay /$dir
done

# systemd gets no console, no kernel settings and no cgroup but its own.
mkdir /run/dev
mount -t tmpfs -o mode=755 dev /run/dev
for node in null zero full random urandom tty; do cp -a /dev/$node /run/dev/; done
mkdir /run/dev/shm /run/dev/pts
mount -t devpts -o newinstance devpts /run/dev/pts
ln -s pts/ptmx /run/dev/ptmx
ln -s /proc/self/fd /run/dev/fd
mount --move /run/dev /dev
mount --bind -o ro /proc/sys /proc/sys
umount --lazy /sys
mount -t tmpfs -o mode=755 sys /sys
mkdir -p /sys/fs/cgroup
mount -t cgroup2 cgroup2 /sys/fs/cgroup

# A dpkg that runs on the real host meanwhile must not show through as an interrupted one.
rm -rf /var/lib/dpkg/updates
mkdir /var/lib/dpkg/updates

# The copy starts with none of the host's services, and no saltweir of the developer's.
# Its folders go before the purge, since one may be a link that leads out of the copy.
rm -rf /etc/saltweir /var/lib/saltweir /etc/salt /var/cache/salt
dpkg --purge --force-depends saltweir 2>/dev/null
rm -rf /usr/bin/saltweir /usr/sbin/policy-rc.d /etc/systemd /usr/local/lib/systemd \
	/usr/lib/systemd/system /usr/lib/systemd/system-generators /usr/lib/systemd/system.conf.d /etc/dpkg/dpkg.cfg.d
sed -i '/^saltweir:/d' /etc/passwd /etc/shadow /etc/group /etc/gshadow
units=/usr/lib/systemd/system
mkdir -p /etc/systemd/system $units/service.d
for target in sysinit basic multi-user network-online; do
	printf '[Unit]\nDefaultDependencies=no\nAllowIsolate=yes\n' >$units/$target.target
done
printf '[Service]\nStandardOutput=append:/run/services.log\n' >$units/service.d/log.conf

# Its services may change a network only if that is the host's own.
network=-net_admin,
if [ "${1:-}" = own-network ]; then network=; fi

mount --make-rshared /
exec setpriv --bounding-set ${network}-sys_module,-sys_time,-sys_boot,-sys_rawio,-audit_control,-syslog \
	env -i container=test /usr/lib/systemd/systemd --unit=multi-user.target --log-target=null --show-status=no
