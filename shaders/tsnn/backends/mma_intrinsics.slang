// Slang's names for the functions of mma_prelude.cuh.

import tsnn.backends.launch;

uint laneInWarp() { return gThreadInGroup % 32; }
uint warpInGroup() { return gThreadInGroup / 32; }
void syncWarp() { __intrinsic_asm "__syncwarp()"; }
float fromLaneXor(float value, uint mask) { __intrinsic_asm "__shfl_xor_sync(~0u, $0, $1)"; }

float4 mmaFloat(uint4 a, uint2 b, float4 c) { __intrinsic_asm "tsnn::mmaFloat($0, $1, $2)"; }
uint2 mmaHalf(uint4 a, uint2 b, uint2 c) { __intrinsic_asm "tsnn::mmaHalf($0, $1, $2)"; }
uint transpose8x8(uint matrix) { __intrinsic_asm "tsnn::transpose8x8($0)"; }

[__readNone] uint packHalves(float2 pair) { __intrinsic_asm "tsnn::packHalves($0)"; }
[__readNone] float2 unpackHalves(uint pair) { __intrinsic_asm "tsnn::unpackHalves($0)"; }
[__readNone] uint rectify(uint pair) { __intrinsic_asm "tsnn::rectify($0)"; }
[__readNone] uint keepWherePositive(uint pair, uint test) { __intrinsic_asm "tsnn::keepWherePositive($0, $1)"; }
[__readNone] uint silu(uint pair) { __intrinsic_asm "tsnn::silu($0)"; }
[__readNone] uint siluGradient(uint pair, uint gradient) { __intrinsic_asm "tsnn::siluGradient($0, $1)"; }
uint opaque(uint pair) { __intrinsic_asm "tsnn::opaque($0)"; }

T loadReadOnly<T>(StructuredBuffer<T> buffer, uint index) { __intrinsic_asm "__ldg($0.data + $1)"; }

void storeLowHalf(RWByteAddressBuffer halves, uint index, uint pair)
{
    __intrinsic_asm "((unsigned short*)$0.data)[$1] = $2";
}

void atomicAdd4(RWByteAddressBuffer sums, uint index, float4 value)
{
    __intrinsic_asm "tsnn::atomicAdd4((float*)$0.data + $1, $2)";
}

void atomicAdd2(RWByteAddressBuffer sums, uint address, float2 value)
{
    __intrinsic_asm "tsnn::atomicAdd2((float*)((char*)$0.data + $1), $2)";
}

// The exchange: 288 pairs of words for each of the four warps, to change a tile's layout.
void storeExchange(uint index, uint2 value) { __intrinsic_asm "((uint2*)tsnn::sharedWords<0, 2304>())[$0] = $1"; }
uint2 loadExchange(uint index) { __intrinsic_asm "((uint2*)tsnn::sharedWords<0, 2304>())[$0]"; }

// The stage: 128 features of the group's 128 samples, for the weight gradient.
void storeStage(uint word, uint pair) { __intrinsic_asm "tsnn::sharedWords<1, 8192>()[$0] = $1"; }
uint4 loadStageTransposed(uint word) { __intrinsic_asm "tsnn::loadTransposed(tsnn::sharedWords<1, 8192>() + $0)"; }
