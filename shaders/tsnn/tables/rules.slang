// The pairs of symbols that no training row has together, and that draws therefore avoid.

import tsnn.tables.columns;
import tsnn.tables.symbol_head;

/// In nats. It is finite, so that a cell can still be drawn if every symbol breaks some rule.
static const float kRulePenalty = 40;

struct Rules
{
    /// For each column, the number of its first rule. One more entry ends those of the last column.
    StructuredBuffer<uint> firstRules;
    /// For each rule, the other column, and then the number of the rule's first bit.
    StructuredBuffer<uint> words;
    /// A rule has a row for each symbol of the other column, with a 1 for each symbol that it excludes.
    StructuredBuffer<uint> bits;

    /// Discourages the symbols of `column` that the known cells exclude. Slot i of `known` has the
    /// symbols of column i.
    void apply(uint column, Slots known, SymbolHead head)
    {
        for (uint rule = firstRules[column]; rule < firstRules[column + 1]; rule++)
        {
            let other = known.read(words[2 * rule]);
            let firstBit = words[2 * rule + 1];
            for (int symbol = 0; symbol < head.count; symbol++)
            {
                Lanes penalty;
                for (int lane = 0; lane < kLanes; lane++)
                {
                    let bit = firstBit + uint(int(max(other[lane], 0)) * head.count + symbol);
                    let isExcluded = float(int(bits[bit / 32] >> bit % 32 & 1));
                    penalty[lane] = select(other[lane] == kUnknown, 0.0, kRulePenalty * isExcluded);
                }
                head.discourage(symbol, penalty);
            }
        }
    }
}
