// Package layers holds the picture in docs/architecture.md as a table, and checks each import against it.
package layers

// A layer may import itself and those that are listed after it.
type layer struct {
	name string
	// packages are folders of the module. Each stands for those beneath it too, unless they are
	// listed themselves. "internal/" is left out, and a final * is each folder in its parent.
	packages string
	// apart keeps each of the packages, with those beneath it, from importing another.
	apart bool
	// onlyFor, if set, names the only other layers of the product that may import it.
	onlyFor []string
}

const (
	tests   = "tests and benchmarks"
	command = "the command"
	fronts  = "the fronts"
	checks  = "checks of a host"
)

var layers = []layer{
	{name: tests, packages: "/test /bench /examples"},
	{name: command, packages: "/cmd cli /deploy"},
	{name: "the server's port", packages: "api"},
	{name: fronts, packages: "api/*", apart: true},
	{name: "what the fronts share", packages: "api/rest"},
	{name: checks, packages: "verify bench doctor"},
	{name: "the fleet", packages: "fleet config"},
	{name: "the fleet's parts", packages: "admission backup bucket build cluster store telemetry volume"},
	{name: "the supervisor", packages: "supervisor"},
	{name: "the supervisor's parts", packages: "broker egress evidence export interpreter patch repo snapshot state"},
	// The command chooses among them. To all else a tier is an interface.
	{name: "the tiers", packages: "tier/*", apart: true, onlyFor: []string{command, checks}},
	{name: "what the tiers share", packages: "tier/local", onlyFor: []string{"the tiers"}},
	{name: "the plan of a wall", packages: "tier image input workspace broker/endpoint"},
	{name: "the host's end of the channel", packages: "guest guest/files"},
	{name: "records and files", packages: "artifact audit cache durable hostfs printable receipt release signing spelling stream"},
	// It builds for any system, and other modules link it.
	{name: "the Go client", packages: "/ api/envd/proto", onlyFor: []string{command, fronts, checks}},
	{name: "the contract", packages: "/contract document"},
	{name: "what runs in a sandbox", packages: "guest/* guest/files/helper interpreter/kernels"},
	{name: "the kernel's interfaces", packages: "linux"},
}

// buildsOn has the exceptions to apart.
var buildsOn = map[string]string{
	"internal/tier/gvisor": "internal/tier/container", // runsc runs in a container's jail
}
