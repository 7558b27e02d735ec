package wire

// Areas lists where a workload can write.
type Areas struct {
	List []Area `json:"list"`
	// Own are the paths there of files that each sandbox is given anew.
	Own []string `json:"own,omitempty"`
}

// An Area is a folder that is writable.
type Area struct {
	// Name is the same in every sandbox, where Path may not be.
	Name string `json:"name"`
	Path string `json:"path"`
	// Overlay is set if it shows an image or a workspace, beneath a layer of changes.
	Overlay bool `json:"overlay,omitempty"`
	// Covered is set if something that was lent is mounted over it. It is then neither read nor written.
	Covered bool `json:"covered,omitempty"`
}

// The names of the areas that may be overlays.
const (
	RootArea      = "image"
	WorkspaceArea = "workspace"
)
