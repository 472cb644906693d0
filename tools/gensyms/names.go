package main

import (
	"fmt"
	"go/token"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// spellings lists the words that are not simply capitalised: initialisms, and
// compounds that C writes as one word.
var spellings = byLowerCase(`
	ABI AC AD ADM ADT AGP AMD API ARR ASCII ATS AV1 AYUV B2B BAR BBX BC BC6H BER BW C2C CAS CBU CC CDP
	CEC CG CIG CPU CRC CSV CTA CUDA D3D DBE DFMA DL DLLP DMA DMMA DP DRAM ECC EDPP EGM ELF FB FBC FD FEC FI
	FIFO FM FMA FP FPCI FPS FTZ FW GCC GFX GI GL GOM GPC GPM GPU GPUs GR GSP GUID HEVC HIC HMM HMMA HPC HW HWBC
	IB ID IDs IMMA IO IPC IR IRQ JIT JPEG JPG KMT LCRC LDST LED LLM LLVM LM LOD LTO LTOIR LUID LZ4 MB MC
	MCDM MCU MHz MIG MMA MPS MSE NUMA NV NVCL NVDEC NVENC NVFBC NVJPG NVLE NVML NVOFA NVS NVVM OEM OFA OK
	OOB OS P2P PC PCH PCI PCIe PDI PGPU PID PIDs PLR PLX POSIX PPCNT PPRM PRM PSU PTX RBM RDMA RM RPC RPM
	RTX RUSD RX SBE SEV SF SLI SM SM3X SMs SNP SRAM SRGB SRIOV SW TCC TDP TDX TLP TPC TR TRSA TRSF TX UF
	UUID VBIOS VCD VCS VF VGPU VGPUs VL VM VMM VPC VSGA VWS WDDM WDM XID YUV YUY2 NVIDIA
	2DArray BFloat ComputeMode ConstBank DeviceMap DevicePtr DevProp GeForce Im2Col InfoROM IOMemory
	L2Promotion MemHostAlloc MemHostRegister MemOps MemoryType MemPool MemSync MultiGPU NaN NVLink NVLinks
	NVSciBuf NVSciSync NVSwitch PState PStates ReadWrite ResourceType SharedConfig SharedMem SpinWait SurfRef
	TexRef TFloat ThreadPool WriteCombined GLMap OOBFill PRMTLV Align8B Align16B NumSlices SysGUID HostMem
	PeerMem PktFilter GEQ EQ
	4I 4U 8I 8U 16BF BF16X9 16BFX9 CB CBID CBL CBSite CTAs DGELU DReLU E2M1 E2M3 E3M2 E4M3 E5M2 FFTW GELU LD MT19937
	MRG32K3A MTGP32 NVLS NVRTC NVSHMEM NVTX ReLU RMA RNG TF32 UE4M3 UE8M0 UM XORWOW C2R R2C D2Z Z2D Z2Z BFloat16 SplitK
	NoColor WorkArea FixedPoint`)

func byLowerCase(words string) map[string]string {
	table := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		table[strings.ToLower(word)] = word
	}
	return table
}

var (
	revisionSuffix = regexp.MustCompile(`_v(\d+)(_t|_64)?$`)
	camelWord      = regexp.MustCompile(`[A-Z]*[a-z0-9]*`)
	digitThenD     = regexp.MustCompile(`\dd$|^\d+[a-z]$|^\d+u\d$`) // Texture2D, 128B, 16U4
)

// family returns a C name without its revision: cuMemAlloc for cuMemAlloc_v2.
func family(cName string) string { return revisionSuffix.ReplaceAllString(cName, "$2") }

// revision returns 2 for cuMemAlloc_v2, and 0 for a name without a suffix.
func revision(cName string) int {
	m := revisionSuffix.FindStringSubmatch(cName)
	if m == nil {
		return 0
	}
	n, _ := strconv.Atoi(m[1]) // the pattern admits only digits
	return n
}

// goName returns the exported name for a C name of the library.
func (lib *library) goName(cName string) string {
	name := strings.TrimSuffix(cName, "_t")
	for _, prefix := range lib.prefixes {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			return exported(rest)
		}
	}
	return exported(name)
}

// statusName returns the name of a status: Success, or one that starts with Err.
func statusName(name string, value int64) string {
	name = strings.TrimPrefix(name, "Status")
	if value == 0 {
		return name
	}
	if rest, ok := strings.CutPrefix(name, "Error"); ok {
		return "Err" + rest
	}
	return "Err" + strings.TrimSuffix(name, "Error")
}

// revisionNames returns the names that one revision of a function or type may
// take, best first. Only the default revision may go without a suffix.
func (lib *library) revisionNames(cName string, isDefault bool) []string {
	plain := lib.goName(family(cName))
	suffixed := fmt.Sprintf("%sV%d", plain, max(revision(cName), 1))
	switch {
	case !isDefault:
		return []string{suffixed}
	case revision(cName) == 0:
		return []string{plain}
	}
	// If an earlier revision has the plain name, it keeps it.
	return []string{plain, suffixed}
}

// exported writes a camelCase, snake_case or UPPER_CASE name in Go's style.
func exported(cName string) string {
	var name string
	for segment := range strings.SplitSeq(cName, "_") {
		if segment == "" {
			continue
		}
		if name != "" && isDigit(name[len(name)-1]) && isDigit(segment[0]) {
			name += "_" // keeps 2_2 apart from 22
		}
		if segment == strings.ToUpper(segment) {
			name += spell(strings.ToLower(segment))
			continue
		}
		for _, word := range camelWord.FindAllString(segment, -1) {
			name += spell(word)
		}
	}
	return name
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func spell(word string) string {
	if word == "" {
		return ""
	}
	if known, ok := spellings[strings.ToLower(word)]; ok {
		return known
	}
	stem := strings.TrimRight(word, "0123456789")
	if known, ok := spellings[strings.ToLower(stem)]; ok {
		return known + word[len(stem):]
	}
	return strings.ToUpper(word[:1]) + digitThenD.ReplaceAllStringFunc(word, strings.ToUpper)[1:]
}

// fieldName exports a field unless it is private padding. That stays a named
// field, since the driver keeps state in some and a copy must carry it along.
func fieldName(cName string) string {
	if isPadding(cName) {
		return unexported(exported(cName))
	}
	return exported(cName)
}

func isPadding(cName string) bool { return cName[0] == '_' || cName == "pad" || cName == "padding" }

// isFiller reports whether a union member only sets the union's size.
func isFiller(cName string) bool { return isPadding(cName) || strings.HasPrefix(cName, "reserved") }

// unexported lowers the first word of an exported name.
func unexported(name string) string {
	n := len(name) - len(strings.TrimLeft(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
	for i := len(name); n > 1 && i >= n; i-- { // GPUs, PCIe
		if spellings[strings.ToLower(name[:i])] == name[:i] && (i == len(name) || name[i] < 'a') {
			return strings.ToLower(name[:i]) + name[i:]
		}
	}
	if n > 1 && n < len(name) && !isDigit(name[n]) {
		n-- // the last capital starts the next word
	}
	return strings.ToLower(name[:n]) + name[n:]
}

// paramName returns a name that shadows nothing a generated function uses.
func paramName(cName string) string {
	name := unexported(exported(cName))
	if other, ok := map[string]string{"func": "fn", "type": "typ", "error": "status", "len": "length"}[name]; ok {
		return other
	}
	if token.IsKeyword(name) || slices.Contains([]string{"call", "err", "ffi", "unsafe", "runtime", "string", "int"}, name) {
		return name + "Arg"
	}
	return name
}
