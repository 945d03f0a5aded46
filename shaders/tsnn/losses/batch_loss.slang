// A loss over the samples that a thread carries.

import tsnn.batch;
__exported import tsnn.losses.losses;

/// Returns each sample's loss, and writes its gradient at the predictions to `slopes`.
float[kLanes] batchLoss<L : ILoss, let N : int>(__constref Batch<N> predictions, __constref Batch<N> targets,
                                                out Batch<N> slopes)
{
    float losses[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
        losses[lane] = 0;
    [unroll]
    for (int i = 0; i < N; i++)
        for (int lane = 0; lane < kLanes; lane++)
        {
            let colour = float3(predictions.at[0][lane], predictions.at[N < 3 ? 0 : 1][lane],
                                predictions.at[N < 3 ? 0 : 2][lane]);
            var prediction = diffPair(predictions.at[i][lane]);
            losses[lane] += L.term(prediction.p, targets.at[i][lane], colour) * (1.0 / N);
            bwd_diff(L.term)(prediction, targets.at[i][lane], colour, 1.0 / N);
            slopes.at[i][lane] = prediction.d;
        }
    return losses;
}

float[kLanes] batchLoss<L, let N : int>(__constref Batch<N> predictions, __constref Batch<N> targets,
                                        out Batch<N> slopes)
    where L : IRowLoss<N>
{
    float losses[kLanes];
    for (int lane = 0; lane < kLanes; lane++)
    {
        float row[N];
        losses[lane] = L.ofRow(predictions.getSample(lane), targets.getSample(lane), row);
        slopes.setSample(lane, row);
    }
    return losses;
}
