package image

// generatedPasswd lists the accounts of the host image.
func generatedPasswd(shell string) string {
	return "root:x:0:0:root:/root:" + shell + `
hotcell:x:999:999:hotcell agent:/nonexistent:/bin/false
user:x:1000:1000:user:/home/user:` + shell + `
nobody:x:65534:65534:nobody:/nonexistent:/bin/false
`
}

// generatedEtc is the part of /etc that owes nothing to the host. The ids are
// [UserID] and [AgentID], spelled out so that the table costs nothing at start.
var generatedEtc = [...]Entry{
	{Kind: File, Path: "/etc/group", From: `root:x:0:
hotcell:x:999:
user:x:1000:
nobody:x:65534:
`},
	{Kind: File, Path: "/etc/hostname", From: "hotcell\n"},
	{Kind: File, Path: "/etc/hosts", From: `127.0.0.1 localhost
127.0.1.1 hotcell
::1 localhost ip6-localhost ip6-loopback
`},
	{Kind: File, Path: "/etc/nsswitch.conf", From: `passwd: files
group: files
hosts: files dns
protocols: files
services: files
`},
	// Resolver libraries other than libc's fail to load without a server.
	{Kind: File, Path: "/etc/resolv.conf", From: "nameserver 127.0.0.1\n"},
	// Inputs may belong to another id, and a commit needs an author.
	{Kind: File, Path: "/etc/gitconfig", From: `[safe]
	directory = *
[user]
	name = user
	email = user@hotcell.invalid
`},
	{Kind: Link, Path: "/etc/mtab", From: "/proc/self/mounts"},
	{Kind: Link, Path: "/etc/localtime", From: "/usr/share/zoneinfo/Etc/UTC"},
}
