// The buffers that hold a model's weights and collect its gradient.

import tsnn.backends.launch;

/// Matrices are padded with zeros to whole blocks of kBlock x kBlock. Blocks, and the entries in
/// a block, are in row-major order; a row belongs to an output.
static const int kBlock = 16;
/// Every layer starts at a multiple of this many values.
static const int kLayerAlignment = 64;

/// Where a layer with `In` inputs and `Out` outputs keeps its values: the matrix, then the biases.
struct DenseLayout<let In : int, let Out : int, let Bias : bool>
{
    static const int kInBlocks = (In + kBlock - 1) / kBlock;
    static const int kOutBlocks = (Out + kBlock - 1) / kBlock;
    static const int kMatrixSize = kInBlocks * kOutBlocks * kBlock * kBlock;
    static const int kSize =
        kMatrixSize + int(Bias) * ((Out + kLayerAlignment - 1) / kLayerAlignment * kLayerAlignment);

    static uint index(uint output, uint input)
    {
        let block = output / kBlock * kInBlocks + input / kBlock;
        return (block * kBlock + output % kBlock) * kBlock + input % kBlock;
    }
}

struct Weights
{
    /// The float32 master values.
    StructuredBuffer<float4> values;
    /// The back end's own copy of them, if it has one. That is in half precision, but for cpu_one_row.h.
#if defined(TSNN_BACKEND_COOPMAT)
    StructuredBuffer<half> halves;
#elif defined(TSNN_BACKEND_COOPVEC)
    ByteAddressBuffer halves;
#else
    StructuredBuffer<uint4> halves;
#endif
}

/// `buffer.Load<T>` for an aligned address. On CUDA, Slang's own version would load one byte at a time,
/// and its wide stores do the same.
T loadAs<T>(RWByteAddressBuffer buffer, uint address)
{
    __target_switch
    {
    case cuda:
        __intrinsic_asm "(*($TR*)((char*)$0.data + $1))";
    default:
        return buffer.LoadAligned<T>(address);
    }
}

void storeAs<T>(RWByteAddressBuffer buffer, uint address, T value)
{
    __target_switch
    {
    case cuda:
        __intrinsic_asm "*($T2*)((char*)$0.data + $1) = $2";
    default:
        buffer.StoreAligned(address, value);
    }
}

/// On the CPU, where no two workers share an address, this is a plain addition.
void atomicAdd(RWByteAddressBuffer sums, uint address, float value)
{
#if defined(TSNN_BACKEND_CPU)
    sums.Store<float>(address, sums.Load<float>(address) + value);
#elif defined(TSNN_FLOAT_ATOMICS)
    float before;
    sums.InterlockedAddF32(address, value, before);
#else
    uint expected = sums.Load(address);
    for (;;)
    {
        uint found;
        sums.InterlockedCompareExchange(address, expected, asuint(asfloat(expected) + value), found);
        if (found == expected)
            break;
        expected = found;
    }
#endif
}

/// Float sums that every thread adds to.
///
/// A GPU adds atomically. Each CPU worker has a replica of its own, so that the order of the
/// additions, and with it the result, is the same on every run.
struct Accumulator
{
    RWByteAddressBuffer sums;
    uint replicas;
    /// Floats from one replica to the next.
    uint stride;

    /// The index in `sums` of the calling thread's replica.
    uint replicaStart()
    {
#if defined(TSNN_BACKEND_CPU)
        return workerIndex() * stride;
#else
        return 0;
#endif
    }

    void add(uint index, float value)
    {
        atomicAdd(sums, 4 * (replicaStart() + index), value);
    }

    /// The total over the replicas. It is complete only in a later launch than the one that adds.
    float total(uint index)
    {
        float sum = 0;
        for (uint replica = 0; replica < replicas; replica++)
            sum += loadAs<float>(sums, 4 * (replica * stride + index));
        return sum;
    }

    /// The totals at `first` and the indices after it, one a lane. Clears them.
    float[kLanes] take(uint first)
    {
        float totals[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            totals[lane] = 0;
        for (uint replica = 0; replica < replicas; replica++)
        {
            let address = 4 * (replica * stride + first);
#if defined(TSNN_BACKEND_CPU)
            drainInto(totals, sums, address);
#else
            totals[0] += loadAs<float>(sums, address);
            sums.Store(address, 0u);
#endif
        }
        return totals;
    }
}

#if defined(TSNN_BACKEND_CPU)
uint workerIndex()
{
    __intrinsic_asm "(tsnn::workerIndex)";
}

void drainInto(inout float totals[kLanes], RWByteAddressBuffer sums, uint address)
{
    __intrinsic_asm "tsnn::drainInto((float*)$0, (float*)$1.data + $2 / 4)";
}
#endif
