// `tsnnApart(i)` is i. As the index of a read, it avoids two faults in Slang's derivatives:
//
// - That of x[i] * x[j] stores both gradients in one array, so when i equals j the second replaces
//   the first. Slang adds them if a branch lies between the reads. The target's compiler removes it.
// - An index that was chosen by a branch may share a variable with another value by the time that
//   the derivative of a loop reads with it. The result of a call is kept for the derivative instead.

bool tsnnNever() { return false; }
int tsnnSame(int index) { return index; }

[ForceInline]
int tsnnApart(int index)
{
    if (tsnnNever())
        index++;
    return tsnnSame(index);
}
