// From a decoded frame to finished pixels: crop, rotate, resize, colour, type and layout, one thread a pixel.
// All geometry arrives as tables of taps, the same that the CPU uses. Compiled for each SAMPLE and OUTPUT type.

// Mirrors the words that kernel.py packs. Tables follow it, at offsets counted in words.
struct Taps {
    int count, first, weights;
};

struct Recipe {
    int width, height, channels, pixel_step, channel_step, transpose;
    int starts[3], pitches[3], chroma_step;
    Taps across[2], down[2];  // along the stored frame's axes, for luma and chroma
    float matrix[3][4], black[3], gain[3], bias[3];
};

struct Frames {
    const SAMPLE* addresses[FRAMES_PER_LAUNCH];
};

struct Half {
    unsigned short bits;
};

__device__ void store(unsigned char* output, float value) { *output = (unsigned char)value; }
__device__ void store(float* output, float value) { *output = value; }
__device__ void store(Half* output, float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(output->bits) : "f"(value)); }

__device__ float filter(const SAMPLE* __restrict__ frame, const Recipe* __restrict__ recipe, int plane, int x, int y) {
    const int* words = (const int*)recipe;
    const Taps across = recipe->across[plane > 0], down = recipe->down[plane > 0];
    const float* x_weights = (const float*)(words + across.weights) + x * across.count;
    const float* y_weights = (const float*)(words + down.weights) + y * down.count;
    const int step = plane ? recipe->chroma_step : 1, pitch = recipe->pitches[plane];
    const SAMPLE* row = frame + recipe->starts[plane] + words[down.first + y] * pitch + words[across.first + x] * step;

    float total = 0;
    for (int j = 0; j < down.count; ++j, row += pitch) {
        float line = 0;
        for (int i = 0; i < across.count; ++i) line += x_weights[i] * row[i * step];
        total += y_weights[j] * line;
    }
    return total;
}

extern "C" __global__ void resize(const Frames frames, OUTPUT* output, const Recipe* __restrict__ recipe) {
    const SAMPLE* frame = frames.addresses[blockIdx.z];
    const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= recipe->width || row >= recipe->height) return;
    const int x = recipe->transpose ? row : column, y = recipe->transpose ? column : row;
    const int* words = (const int*)recipe;
    const bool covered = words[recipe->across[0].first + x] >= 0 && words[recipe->down[0].first + y] >= 0;

    float samples[3] = {0, 0, 0};
    if (covered)
        for (int plane = 0; plane < 3; ++plane) samples[plane] = filter(frame, recipe, plane, x, y);

    output += (size_t)blockIdx.z * recipe->width * recipe->height * recipe->channels;
    output += (row * recipe->width + column) * recipe->pixel_step;
    for (int channel = 0; channel < recipe->channels; ++channel) {
        const float* weights = recipe->matrix[channel];
        float value = weights[0] * samples[0] + weights[1] * samples[1] + weights[2] * samples[2] + weights[3];
        value = covered ? fminf(fmaxf(value, 0), 255) : recipe->black[channel];
        store(output + channel * recipe->channel_step, value * recipe->gain[channel] + recipe->bias[channel]);
    }
}
