// The distribution of a cell's symbol: a softmax over as many slots as the column has symbols.

import tsnn.tables.columns;

struct SymbolHead
{
    Slots slots;
    int count;

    /// Makes one symbol less likely by `penalty` nats. It does nothing if there is no such symbol.
    void discourage(int symbol, Lanes penalty)
    {
        if (symbol >= count)
            return;
        var logit = slots.read(symbol);
        for (int lane = 0; lane < kLanes; lane++)
            logit[lane] -= penalty[lane];
        slots.write(symbol, logit);
    }

    /// Turns the logits into probabilities, and returns the log of that of `symbol`. The network only
    /// gives the difference from the symbols' overall log shares, which start at `first`.
    Lanes normalize(StructuredBuffer<float> logShares, int first, Lanes symbol)
    {
        Lanes largest = filled(-1e30), total = filled(0), chosen = filled(0);
        for (int i = 0; i < count; i++)
        {
            let logit = slots.read(i);
            let logShare = logShares[first + i];
            for (int lane = 0; lane < kLanes; lane++)
                largest[lane] = max(logit[lane] + logShare, largest[lane]);
        }
        for (int i = 0; i < count; i++)
        {
            var values = slots.read(i);
            let logShare = logShares[first + i];
            for (int lane = 0; lane < kLanes; lane++)
            {
                let logit = values[lane] + logShare - largest[lane];
                chosen[lane] += float(symbol[lane] == float(i)) * logit;
                // The floor keeps later products clear of subnormal numbers, which are slow on a CPU.
                values[lane] = exp(max(logit, -40));
                total[lane] += values[lane];
            }
            slots.write(i, values);
        }
        for (int lane = 0; lane < kLanes; lane++)
        {
            chosen[lane] -= log(total[lane]);
            total[lane] = 1 / total[lane];
        }
        for (int i = 0; i < count; i++)
        {
            var values = slots.read(i);
            for (int lane = 0; lane < kLanes; lane++)
                values[lane] *= total[lane];
            slots.write(i, values);
        }
        return chosen;
    }

    /// Replaces the probabilities by the gradient at the logits of `-weight` times the log of that of `symbol`.
    void leaveGradient(Lanes symbol, Lanes weight)
    {
        for (int i = 0; i < count; i++)
        {
            var values = slots.read(i);
            for (int lane = 0; lane < kLanes; lane++)
                values[lane] = weight[lane] * (values[lane] - float(symbol[lane] == float(i)));
            slots.write(i, values);
        }
    }

    /// The symbol at which the running sum of the probabilities reaches `level`. One that is all but
    /// impossible is never picked, however the sum rounds.
    Lanes pick(Lanes level)
    {
        var symbol = filled(0);
        for (int i = 0; i < count; i++)
        {
            let probability = slots.read(i);
            for (int lane = 0; lane < kLanes; lane++)
            {
                symbol[lane] = select(min(level[lane], probability[lane] - 1e-12) > 0, float(i), symbol[lane]);
                level[lane] -= probability[lane];
            }
        }
        return symbol;
    }
}
