package receipt

import "time"

// Network says what the sandbox could reach, and what it tried to.
type Network struct {
	// Access is "none", or "rules" if the contract has any.
	Access    string     `json:"access"`
	Decisions []Decision `json:"decisions,omitempty"`
	// Unlisted counts the decisions that are past the bound on those listed.
	UnlistedAllowed int64 `json:"unlisted_allowed,omitempty"`
	UnlistedDenied  int64 `json:"unlisted_denied,omitempty"`
}

// A Via is the path that traffic took through the gateway.
type Via string

// The paths.
const (
	// DNS: a name was asked for.
	DNS Via = "dns"
	// TCP and TLS: a connection, passed through unread.
	TCP Via = "tcp"
	TLS Via = "tls"
	// HTTP and HTTPS: one request, which the gateway read.
	HTTP  Via = "http"
	HTTPS Via = "https"
)

// A Decision is the gateway's on one lookup, connection or request. It never
// holds a query string, a header or a body.
type Decision struct {
	Time    time.Time `json:"time"`
	Sandbox string    `json:"sandbox"`
	// Host is the name or address that was asked for, and Address what it led to.
	Host    string `json:"host"`
	Port    uint16 `json:"port,omitempty"`
	Address string `json:"address,omitempty"`
	Via     Via    `json:"via"`
	Method  string `json:"method,omitempty"`
	Path    string `json:"path,omitempty"`

	Allowed bool   `json:"allowed"`
	Rule    string `json:"rule,omitempty"`
	// Reason is why it was denied, or why it failed although allowed. Fix is what
	// would permit it, if anything would.
	Reason string `json:"reason,omitempty"`
	Fix    string `json:"fix,omitempty"`
	// Secrets names those that were put into the request.
	Secrets []string `json:"secrets,omitempty"`
	Status  int      `json:"status,omitempty"`
	// Effect is [Unknown] for a write that may have reached its server, and had no reply.
	Effect Standing `json:"effect,omitempty"`
	// Sent and Received are bytes: of the connection, or of a request's bodies.
	Sent     int64 `json:"sent"`
	Received int64 `json:"received"`
}
