package nccl

import "unsafe"

// NewConfig returns NCCL_CONFIG_INITIALIZER: a Config that leaves every setting
// to NCCL. The zero Config is not valid.
func NewConfig() Config {
	const unset = ConfigUndefInt
	return Config{
		Size: uint64(unsafe.Sizeof(Config{})), Magic: APIMagic, Version: HeaderVersion,
		Blocking: unset, CgaClusterSize: unset, MinCTAs: unset, MaxCTAs: unset,
		SplitShare: unset, TrafficClass: unset, CollnetEnable: unset, CTAPolicy: unset,
		ShrinkShare: unset, NVLSCTAs: unset, NChannelsPerNetPeer: unset, NVLinkCentricSched: unset,
		GraphUsageMode: unset, NumRMACtx: unset,
	}
}

// NewSimInfo returns NCCL_SIM_INFO_INITIALIZER, for [GroupSimulateEnd].
func NewSimInfo() SimInfo {
	const magic = 0x74685283
	return SimInfo{Size: uint64(unsafe.Sizeof(SimInfo{})), Magic: magic, Version: HeaderVersion, EstimatedTime: -1}
}
