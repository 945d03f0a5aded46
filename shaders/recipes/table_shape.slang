// The table network whose hidden layers the TABLE_* macros describe.

__exported import tsnn.tables.table_network;

static const int kDepth = TABLE_DEPTH;
typealias Model = TableNetwork<TABLE_WIDTH, kDepth>;
typealias Hidden = Tile<TABLE_WIDTH>;
