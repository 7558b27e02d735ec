package receipt

import "time"

// Authority says what a sandbox could do in another's name, and what it did.
type Authority struct {
	Grants  []Grant `json:"grants,omitempty"`
	Leases  []Item  `json:"leases,omitempty"`
	Effects []Item  `json:"effects,omitempty"`
	// UnlistedEffects counts those that are past the bound on the list.
	UnlistedEffects int64 `json:"unlisted_effects,omitempty"`
}

// A Standing is the state of a grant, a lease or an effect.
type Standing string

// Those of an effect.
const (
	// Pending: it is on record, and may have been sent.
	Pending   Standing = "pending"
	Confirmed Standing = "confirmed"
	// NotDone: it was never sent, or the provider has said that it did not happen.
	NotDone Standing = "failed"
	Unknown Standing = "unknown"
)

// Those of a grant. Closed means that its sandbox has ended, or is paused on disk.
const (
	Active  Standing = "active"
	Closed  Standing = "closed"
	Expired Standing = "expired"
	Revoked Standing = "revoked"
)

// Those of a lease, besides Pending, NotDone and Unknown for its issue, and Active, Expired and Revoked.
const (
	Revoking Standing = "revoking"
	// Unrevoked: the last attempt failed, and there will be another.
	Unrevoked Standing = "unrevoked"
	// Resolved: a person has seen to it.
	Resolved Standing = "resolved"
)

// An Item is a grant, a lease or an effect.
type Item struct {
	ID string `json:"id"`
	// Name is that of its secret or operation.
	Name  string   `json:"name"`
	State Standing `json:"state"`
	// Reason is how it came to be in that state.
	Reason string `json:"reason,omitempty"`
}

// IsOver reports whether a lease needs no more attention.
func (i *Item) IsOver() bool {
	return i.State == Revoked || i.State == Expired || i.State == Resolved || i.State == NotDone
}

// A Grant is a sandbox's hold on one secret or operation.
type Grant struct {
	Item
	Terms
}

// Terms are what a grant is bound to, besides its tenant and its sandbox.
type Terms struct {
	Subject string `json:"subject,omitempty"`
	// Audience is where it can be used: an operation's provider, or a secret's hosts.
	Audience       string `json:"audience"`
	ContractSHA256 string `json:"contract_sha256"`
	// Without Expires it lasts as long as its sandbox, and without MaxUses it has no bound on those.
	Expires time.Time `json:"expires,omitzero"`
	MaxUses int64     `json:"max_uses,omitempty"`
	Uses    int64     `json:"uses"`
}
