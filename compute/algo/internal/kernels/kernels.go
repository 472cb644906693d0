// Package kernels is the GPU code of package algo. Each .cu file is compiled ahead
// of time into a type of its own, so a program links and loads only those it uses.
package kernels

import "embed"

// A cubin for sm_80 also runs on sm_86 and sm_89. Any other GPU takes the PTX.
//
//go:generate -command gen go tool purecuda gen --arch sm_75,sm_80,sm_90,sm_100,sm_120,compute_80 -X -default-device
//go:generate gen --type Reduce --name ReduceThreads=reduceThreads --name ReduceItems=reduceItems -t Sum1=sum<u8> -t Sum2=sum<u16> -t Sum4=sum<u32> -t Sum8=sum<u64> -t SumFloat16=sum<Half> -t SumBFloat16=sum<BrainHalf> -t SumFloat32=sum<float> -t SumFloat64=sum<double> -t Extreme1=extreme<u8> -t Extreme2=extreme<u16> -t Extreme4=extreme<u32> -t Extreme8=extreme<u64> reduce.cu
//go:generate gen --type Scan --name ScanThreads=scanThreads --name ScanTileBytes=scanTileBytes -t Sum4=prefixSum<u32> -t Sum8=prefixSum<u64> -t SumFloat32=prefixSum<float> -t SumFloat64=prefixSum<double> scan.cu
//go:generate gen --type Select --name SelectThreads=selectThreads --name SelectTileBytes=selectTileBytes -t Compact1=compact<u8> -t Compact2=compact<u16> -t Compact4=compact<u32> -t Compact8=compact<u64> select.cu
//go:generate gen --type Sort -t Count1=countDigits<u8> -t Count2=countDigits<u16> -t Count4=countDigits<u32> -t Count8=countDigits<u64> -t Pass1=sortPass<u8> -t Pass2=sortPass<u16> -t Pass4=sortPass<u32> -t Pass8=sortPass<u64> -t Small1=sortSmall<u8> -t Small2=sortSmall<u16> -t Small4=sortSmall<u32> -t Small8=sortSmall<u64> sort.cu
//go:generate gen --type Top --name TopThreads=topThreads -t K1=topK<u8> -t K2=topK<u16> -t K4=topK<u32> -t K8=topK<u64> topk.cu
//go:generate gen --type Values convert.cu
//go:generate gen --type Index --name IndexThreads=indexThreads index.cu

// Headers holds expression.cuh and all that it includes.
//
//go:embed *.cuh
var Headers embed.FS
