// The plain path tracer.

import recipes.film;
import tsnn.rendering.path;

struct RenderArguments
{
    Frame frame;
    Film film;
}

[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void render(uint3 thread: SV_DispatchThreadID, uniform RenderArguments args)
{
    let first = beginThread(thread);
    for (uint row = first; row < min(first + kLanes, args.film.range.count); row++)
    {
        Path path;
        args.film.add(row, args.frame.trace(args.film.range.first + row, kFar, path).gathered);
    }
}
