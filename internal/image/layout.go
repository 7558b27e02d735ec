// Package image describes the root filesystems that sandboxes start from. It
// only looks at the host; a tier builds what it describes.
package image

// A Layout is a root filesystem, and how commands are run in it.
type Layout struct {
	// Layers, if set, lie beneath the entries, and the root is then writable.
	Layers *Layers
	// Reference, if set, names an image that another machine pulls, in place of Layers.
	Reference string
	// Entries are made in order. Missing parents are implied.
	Entries []Entry
	// Path lists the folders to search for commands, best first.
	Path []string
	// Env holds the variables, other than PATH, that the programs need.
	Env map[string]string
	// Account runs the command, in the folder Dir.
	Account Account
	Dir     string

	// tools are the commands that [Layout.AddTool] was asked for, by their paths.
	tools []string
	// toolDirs is how many folders they have put at the front of Path.
	toolDirs int
}

// IsHostsOwn reports whether it has no program but those of the host's system folders.
func (l *Layout) IsHostsOwn() bool { return l.Layers == nil && l.Reference == "" && len(l.tools) == 0 }

// ForgetContent drops that of each file, once the layout has been built.
func (l *Layout) ForgetContent() {
	for i, e := range l.Entries {
		if e.Kind == File {
			l.Entries[i].From = ""
		}
	}
}

// An Entry is one thing in a [Layout].
type Entry struct {
	Kind Kind
	// Path is absolute and clean, inside the sandbox.
	Path string
	// From is the content of a File, the target of a Link, or the host path of
	// a BindFile or BindDir.
	From string
	// Origin is the host file of which a File is a copy, if it is one.
	Origin string
	// Private marks a bind that the host's other users may be unable to reach
	// or read, such as an installation under the caller's home.
	Private bool
	// Unique marks a file whose content no other sandbox has.
	Unique bool
}

// A Kind says what an [Entry] is.
type Kind int

// The kinds of entry. A bind shows a host path, read-only.
const (
	Dir Kind = iota
	// TempDir is a folder that anyone may write, and OwnDir one of the account's.
	TempDir
	OwnDir
	File
	Link
	BindFile
	BindDir
)

// The ids of the unprivileged user and of the guest agent, inside a sandbox.
// Each has a group of the same number.
const (
	UserID  = 1000
	AgentID = 999
)
