package envelope

import "slices"

// commands are the methods that a master offers to encrypted requests.
var commands = []string{

	"_return", "_syndic_return", "_pillar", "_minion_event", "_master_tops", "_master_opts", "_ext_nodes",
	"_mine", "_mine_get", "_mine_delete", "_mine_flush", "_register_resources",
	"_serve_file", "_file_recv", "_file_find", "_file_hash", "_file_hash_and_stat", "_file_list", "_file_list_emptydirs",
	"_file_envs", "_dir_list", "_symlink_list",
	"verify_minion", "minion_runner", "minion_pub", "minion_publish", "pub_ret", "revoke_auth",
}

// KnownCommand returns Salt's own name for the command of an encrypted request,
// which unlike a peer's text can be kept and counted by.
func KnownCommand(name string) (string, bool) {
	if i := slices.Index(commands, name); i >= 0 {
		return commands[i], true
	}
	return "", false
}
