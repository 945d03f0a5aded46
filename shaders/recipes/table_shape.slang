// The table network whose hidden layers the TABLE_* macros describe.

__exported import tsnn.tables.table_network;

static const int kFirstWidth = TABLE_FIRST_WIDTH;
static const int kLastWidth = TABLE_LAST_WIDTH;
typealias Trunk = TABLE_TRUNK;
typealias Model = TableNetwork<kFirstWidth, kLastWidth, Trunk>;
