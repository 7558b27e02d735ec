//go:build linux

package main

// The bodies of requests, with the tags that decode reads.

type machineConfig struct {
	VCPUs           uint8   `json:"vcpu_count" is:"required"`
	MemoryMiB       uint32  `json:"mem_size_mib" is:"required"`
	SMT             bool    `json:"smt"`
	TrackDirtyPages bool    `json:"track_dirty_pages"`
	CPUTemplate     *string `json:"cpu_template" oneof:"None C3 T2 T2S T2CL T2A"`
	HugePages       string  `json:"huge_pages" oneof:"None Transparent 2M"`
}

type bootSource struct {
	Kernel string  `json:"kernel_image_path" is:"required"`
	Initrd *string `json:"initrd_path"`
	Args   *string `json:"boot_args"`
}

type drive struct {
	ID       string       `json:"drive_id" is:"required"`
	Root     bool         `json:"is_root_device" is:"required"`
	Path     string       `json:"path_on_host" is:"required"`
	ReadOnly bool         `json:"is_read_only" is:"required"`
	PartUUID *string      `json:"partuuid"`
	Cache    string       `json:"cache_type" oneof:"Unsafe Writeback"`
	Engine   *string      `json:"io_engine" oneof:"Sync Async"`
	Limiter  *rateLimiter `json:"rate_limiter"`
}

type drivePatch struct {
	ID      string       `json:"drive_id" is:"required"`
	Path    *string      `json:"path_on_host"`
	Limiter *rateLimiter `json:"rate_limiter"`
}

type rateLimiter struct {
	Bandwidth *tokenBucket `json:"bandwidth"`
	Ops       *tokenBucket `json:"ops"`
}

type tokenBucket struct {
	Size         uint64  `json:"size" is:"required"`
	RefillMillis uint64  `json:"refill_time" is:"required"`
	OneTimeBurst *uint64 `json:"one_time_burst"`
}

type vsockConfig struct {
	CID  uint32  `json:"guest_cid" is:"required"`
	Path string  `json:"uds_path" is:"required"`
	ID   *string `json:"vsock_id"`
}

type action struct {
	Type string `json:"action_type" is:"required" oneof:"InstanceStart FlushMetrics SendCtrlAltDel"`
}

type vmPatch struct {
	State string `json:"state" is:"required" oneof:"Paused Resumed"`
}

type snapshotCreate struct {
	Path       string `json:"snapshot_path" is:"required"`
	MemoryPath string `json:"mem_file_path" is:"required"`
	Type       string `json:"snapshot_type" oneof:"Full Diff"`
}

type snapshotLoad struct {
	Path       string  `json:"snapshot_path" is:"required"`
	MemoryPath *string `json:"mem_file_path"`
	Backend    *struct {
		Type string `json:"backend_type" is:"required" oneof:"File Uffd"`
		Path string `json:"backend_path" is:"required"`
	} `json:"mem_backend"`
	Vsock *struct {
		Path string `json:"uds_path" is:"required"`
	} `json:"vsock_override"`
	Networks        []struct{} `json:"network_overrides"`
	Resume          bool       `json:"resume_vm"`
	TrackDirtyPages bool       `json:"track_dirty_pages"`
	DiffSnapshots   bool       `json:"enable_diff_snapshots"`
	ClockRealtime   bool       `json:"clock_realtime"`
}
