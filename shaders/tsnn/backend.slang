// All that the back end offers. Nothing outside backends/ knows which one it is.

__exported import tsnn.backends.cells;
__exported import tsnn.backends.contract;
__exported import tsnn.backends.heads;
__exported import tsnn.backends.hints;
__exported import tsnn.backends.holding;
__exported import tsnn.backends.products;
__exported import tsnn.backends.rounds;
__exported import tsnn.backends.stash;
__exported import tsnn.backends.team;
