// The tile of the cooperative-matrix back end: a subgroup's samples as square half-precision matrices.
//
// TSNN_MATRIX_SIDE is the side of the matrices that the device multiplies, and TSNN_SUBGROUP_SIZE its
// fixed subgroup size. Only the driver knows a matrix's layout, so a result must pass through shared
// memory to become an operand, unless TSNN_MATRIX_CONVERSIONS says that the device has
// VK_NV_cooperative_matrix2.

import tsnn.backends.contract;

static const int kSide = TSNN_MATRIX_SIDE;
static const int kSubgroup = TSNN_SUBGROUP_SIZE;
static const int kRowBlocks = kSubgroup / kSide;

typealias Sums = linalg.CoopMat<half, MemoryScope.Subgroup, kSide, kSide, linalg.CoopMatMatrixUse.MatrixAccumulator>;
typealias FloatSums = linalg.CoopMat<float, MemoryScope.Subgroup, kSide, kSide, linalg.CoopMatMatrixUse.MatrixAccumulator>;
typealias Left = linalg.CoopMat<half, MemoryScope.Subgroup, kSide, kSide, linalg.CoopMatMatrixUse.MatrixA>;
typealias Right = linalg.CoopMat<half, MemoryScope.Subgroup, kSide, kSide, linalg.CoopMatMatrixUse.MatrixB>;
static const linalg.CoopMatMatrixLayout kByRow = linalg.CoopMatMatrixLayout.RowMajor;
static const linalg.CoopMatMatrixLayout kByColumn = linalg.CoopMatMatrixLayout.ColumnMajor;

/// The stage is that shared memory. It has a row of this many features for each sample of the group,
/// packed eight to a 16-byte word.
static const int kStagedFeatures = 64;
static const int kStagedBlocks = kStagedFeatures / kSide;
/// An odd number of words a row avoids bank conflicts.
static const int kStageRow = kStagedFeatures / 8 + 1;
groupshared uint4 gStage[kGroupThreads * kStageRow];

uint subgroupIndex() { return gThreadInGroup / kSubgroup; }

/// The word where a matrix starts, for a block of the group's samples and a staged block of features.
uint stageWord(uint sampleBlock, uint block) { return sampleBlock * kSide * kStageRow + block * (kSide / 8); }

void syncSubgroup()
{
    spirv_asm { OpControlBarrier Subgroup Subgroup AcquireRelease|WorkgroupMemory };
}

#if defined(TSNN_MATRIX_CONVERSIONS)
Left asLeft(Sums sums)
{
    return spirv_asm
    {
        OpCapability CooperativeMatrixConversionsNV;
        OpExtension "SPV_NV_cooperative_matrix2";
        result:$$Left = OpCooperativeMatrixConvertNV $sums
    };
}
#endif

struct Tile<let N : int> : ITile<N>
{
    static const int kBlocks = (N + kSide - 1) / kSide;

    Sums blocks[kRowBlocks * kBlocks];

    static This zero()
    {
        This tile;
        [unroll]
        for (int i = 0; i < kRowBlocks * kBlocks; i++)
            tile.blocks[i] = Sums(0.0h);
        return tile;
    }

    /// Puts the blocks from `first` in the subgroup's rows of the stage.
    [constref]
    void stage(int first)
    {
        syncSubgroup();
        [unroll]
        for (int i = first * kRowBlocks; i < min(first + kStagedBlocks, kBlocks) * kRowBlocks; i++)
            blocks[i].Store<kByRow>(gStage, stageWord(subgroupIndex() * kRowBlocks + i % kRowBlocks, i / kRowBlocks - first), kStageRow);
        syncSubgroup();
    }

    static This fromBatch(Batch<N> batch)
    {
        This tile;
        [unroll]
        for (int first = 0; first < kBlocks; first += kStagedBlocks)
        {
            let end = min(first + kStagedBlocks, kBlocks);
            syncSubgroup();
            [unroll]
            for (int word = first * kSide / 8; word < end * kSide / 8; word++)
            {
                uint4 pairs;
                [unroll]
                for (int i = 0; i < 4; i++)
                {
                    let at = 8 * word + 2 * i;
                    let pair = float2(at < N ? batch.at[min(at, N - 1)][0] : 0, at + 1 < N ? batch.at[min(at + 1, N - 1)][0] : 0);
                    pairs[i] = bit_cast<uint>(half2(pair));
                }
                gStage[gThreadInGroup * kStageRow + word - first * kSide / 8] = pairs;
            }
            syncSubgroup();
            [unroll]
            for (int i = first * kRowBlocks; i < end * kRowBlocks; i++)
                tile.blocks[i] = Sums.Load<kByRow>(gStage, stageWord(subgroupIndex() * kRowBlocks + i % kRowBlocks, i / kRowBlocks - first), kStageRow);
        }
        return tile;
    }

    Batch<N> toBatch()
    {
        Batch<N> batch;
        [unroll]
        for (int first = 0; first < N; first += kStagedFeatures)
        {
            stage(first / kSide);
            [unroll]
            for (int word = 0; word < (min(N - first, kStagedFeatures) + 7) / 8; word++)
            {
                let pairs = gStage[gThreadInGroup * kStageRow + word];
                [unroll]
                for (int i = 0; i < min(8, N - first - 8 * word); i++)
                    batch.at[first + 8 * word + i][0] = bit_cast<half2>(pairs[i / 2])[i % 2];
            }
        }
        return batch;
    }

    [constref]
    This activated<A : IActivation>()
    {
        This tile = this;
        if (A.shortcut() == ActivationShortcut.Identity)
            return tile;
        [unroll]
        for (int i = 0; i < kRowBlocks * kBlocks; i++)
        {
            var block = blocks[i];
            [unroll]
            for (int entry = 0; entry < Sums.GetLength(); entry++)
                block[entry] = A.shortcut() == ActivationShortcut.ReLU ? max(block[entry], 0.0h) : half(A.apply(block[entry]));
            tile.blocks[i] = block;
        }
        return tile;
    }

    [mutating]
    void backThroughActivation<A : IActivation>(__constref This input)
    {
        if (A.shortcut() == ActivationShortcut.Identity)
            return;
        [unroll]
        for (int i = 0; i < kRowBlocks * kBlocks; i++)
        {
            var block = blocks[i];
            let x = input.blocks[i];
            [unroll]
            for (int entry = 0; entry < Sums.GetLength(); entry++)
                block[entry] = half(activationGradient<A>(x[entry], block[entry]));
            blocks[i] = block;
        }
    }

    [mutating]
    void addCurvature<A : IActivation>(__constref This input, __constref This first, __constref This second)
    {
        [unroll]
        for (int i = 0; i < kRowBlocks * kBlocks; i++)
        {
            var block = blocks[i];
            let x = input.blocks[i];
            let a = first.blocks[i];
            let b = second.blocks[i];
            [unroll]
            for (int entry = 0; entry < Sums.GetLength(); entry++)
                block[entry] = half(float(block[entry]) + curvatureOf<A>(x[entry]) * float(a[entry]) * float(b[entry]));
            blocks[i] = block;
        }
    }
}
