// Package handover is the exchange in which a running saltweir gives its sockets
// and its state to a process that it has started.
//
//	old                          new
//	Start      <-- hello     Accept     the versions that it speaks
//	           offer -->                the version chosen, and all that can be sent ahead
//	           <-- ready     Ready      all that is slow or can fail is done
//	Give       state -->                the old one has stopped reading and writing
//	           <-- commit    Commit     it has adopted everything, and touched nothing
//	Await      <-- serving   Serving
//	Close      (closed) -->             the old one has let go of the state folder
//	           <-- (closed)  Close      the upgrade is in the journal
//
// The commit point is the new process's write of commit. An old process that has
// waited long enough shuts its end for reading, which makes that write fail, and then
// reads what had come before. So both always agree on who serves.
//
// The frames and the hello are the same in every version. Within a version, parts
// and fields may be added, and a reader skips those that it does not know.
package handover

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"syscall"

	"github.com/vmihailenco/msgpack/v5"
)

// Version is raised with any change to the exchange, or to what it carries, that is more than an addition.
const Version = 1

// versions are those that this release speaks, as either side.
var versions = []int{Version}

// variable tells a process that it was started to take over. It then finds these descriptors open.
const (
	variable = "SALTWEIR_HANDOVER"
	socketFD = 3
	stderrFD = 4
)

type kind byte

const (
	kindHello kind = iota + 1
	kindOffer
	kindReady
	kindState
	kindCommit
	kindServing
)

type hello struct {
	Versions []int  `json:"versions"`
	Release  string `json:"release"`
	PID      int    `json:"pid"` // a wrapper may stand between the two
}

type offer struct {
	Version int    `json:"version"`
	Release string `json:"release"`
	Path    string `json:"path"`
	Group   int    `json:"group"` // the process group, which a terminal or a supervisor signals
	Body    any    `json:"body"`
}

// A frame is its kind, the number of its files and the length of its body; then one
// byte for each batch of descriptors; then the body, in msgpack with fields named by their json tags.
const (
	headerSize    = 1 + 4 + 4
	filesPerBatch = 250 // Linux takes 253
)

// wire is one end of the Unix socket between the two.
type wire struct{ *net.UnixConn }

// newWire closes file.
func newWire(file *os.File) (wire, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return wire{}, err
	}
	unix, ok := conn.(*net.UnixConn)
	if !ok {
		return wire{}, errors.Join(errors.New("it is no Unix socket"), conn.Close())
	}
	return wire{unix}, nil
}

func (w wire) send(k kind, body any, files ...int) error {
	var encoded bytes.Buffer
	if body != nil {
		encoder := msgpack.NewEncoder(&encoded)
		encoder.SetCustomStructTag("json")
		if err := encoder.Encode(body); err != nil {
			return err
		}
	}
	header := binary.BigEndian.AppendUint32([]byte{byte(k)}, uint32(len(files)))
	if _, err := w.Write(binary.BigEndian.AppendUint32(header, uint32(encoded.Len()))); err != nil {
		return err
	}
	for batch := range slices.Chunk(files, filesPerBatch) {
		if _, _, err := w.WriteMsgUnix([]byte{0}, syscall.UnixRights(batch...), nil); err != nil {
			return err
		}
	}
	// This writes nothing if there is no body, so a commit is one write.
	_, err := encoded.WriteTo(w.UnixConn)
	return err
}

// Descriptors returns those of some files or listeners. It avoids File.Fd, which would make a socket blocking for both processes.
func Descriptors(files ...syscall.Conn) ([]int, error) {
	fds := make([]int, len(files))
	for i, file := range files {
		raw, err := file.SyscallConn()
		if err == nil {
			err = raw.Control(func(fd uintptr) { fds[i] = int(fd) })
		}
		if err != nil {
			return nil, err
		}
	}
	return fds, nil
}

var errGarbled = errors.New("what it sent is no part of a handover")

func (w wire) receive(k kind, body any) (files []int, err error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(w, header[:]); err != nil {
		return nil, err
	}
	if kind(header[0]) != k {
		return nil, errGarbled
	}
	rights := make([]byte, syscall.CmsgSpace(4*filesPerBatch))
	for count := int(binary.BigEndian.Uint32(header[1:])); len(files) < count; {
		_, size, flags, _, err := w.ReadMsgUnix(make([]byte, 1), rights)
		if err != nil {
			return nil, err
		}
		if flags&syscall.MSG_CTRUNC != 0 {
			return nil, fmt.Errorf("only %d of %d sockets fit the limit on open files; raise it", len(files), count)
		}
		messages, _ := syscall.ParseSocketControlMessage(rights[:size])
		if len(messages) != 1 {
			return nil, errGarbled
		}
		fds, err := syscall.ParseUnixRights(&messages[0])
		if err != nil {
			return nil, err
		}
		files = append(files, fds...)
	}
	rest := io.LimitReader(w, int64(binary.BigEndian.Uint32(header[5:])))
	if body != nil {
		decoder := msgpack.NewDecoder(rest)
		decoder.SetCustomStructTag("json")
		if err := decoder.Decode(body); err != nil {
			return nil, err
		}
	}
	_, err = io.Copy(io.Discard, rest)
	return files, err
}
