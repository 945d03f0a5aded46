// The decoder that the TEXTURE_* macros describe.

__exported import tsnn.textures.decoder;

static const int kChannels = TEXTURE_CHANNELS;
static const int kOutputs = 4 * TEXTURE_CHANNELS;
typealias Layers = TEXTURE_LAYERS;
typealias Decoder = TextureDecoder<TEXTURE_FINE, TEXTURE_COARSE, TEXTURE_LEVELS, TEXTURE_INPUTS, kOutputs, TEXTURE_CORRECTED, Layers>;
