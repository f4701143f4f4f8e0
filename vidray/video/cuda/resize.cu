// The GPU's kernel: from decoded frames to finished pixels, one thread a pixel. It follows the recipe that
// cpu/kernel.py follows too. Compiled for each SAMPLE type, OUTPUT type and FILTER.

enum { NEAREST, LINEAR, CUBIC, LANCZOS };  // each goes by its radius
enum { AS_CODED, PQ, HLG, GAMMA };

// These three mirror plan/recipe.py, which explains the fields.
struct Axis {
    int length, start, stop, resized, offset, output, mirror;
};

struct Frame {
    const SAMPLE* planes[3];
    Axis across, down;
};

struct Recipe {
    int sample_bytes, plane_count, pitches[3], chroma_step, chroma_width, chroma_height;
    int filter, antialias;
    int transfer;
    float to_signal[3][4], to_bt709[3][3], peak, knee, target;
    float matrix[3][4], black[3], gain[3], bias[3];
    int value_bytes, channels, across_step, down_step, channel_step;
};

struct Frames {
    Frame each[FRAMES_PER_LAUNCH];
};

// Resizing

// The samples that one output pixel takes along one axis of a plane.
struct Taps {
    int first, direction, count;
    float distance, spacing;  // from the pixel's centre to the first sample, and on to each next, in filter units
};

__device__ Taps taps_at(int index, const Axis axis, int samples, bool antialias) {
    const int low = axis.start * samples / axis.length, high = (axis.stop * samples + axis.length - 1) / axis.length;
    const double scale = double((axis.stop - axis.start) * samples) / (axis.length * axis.resized);
    const double widening = antialias ? fmax(scale, 1.0) : 1.0;
    const int count = min(max(int(ceil(2 * FILTER * widening)), 1), high - low);
    // One division of whole numbers, so that a tie between two samples always falls the same way.
    const int halves = 2 * (index + axis.offset) + 1;
    const double centre = (2.0 * axis.start * axis.resized + double(halves) * (axis.stop - axis.start)) * samples /
                          (2.0 * axis.resized * axis.length);
    const int wanted = FILTER == NEAREST ? int(centre) : int(floor(centre - FILTER * widening + 0.5));
    const int first = min(max(wanted, low), high - count);
    const float spacing = 1 / float(widening);
    return {axis.mirror ? samples - 1 - first : first, axis.mirror ? -1 : 1, count,
            float(first + 0.5 - centre) * spacing, spacing};
}

__device__ float weight_of(const Taps taps, int tap) {
    const float distance = fabsf(taps.distance + tap * taps.spacing);
    if (FILTER == NEAREST) return 1;
    if (FILTER == LINEAR) return fmaxf(1 - distance, 0);
    if (distance >= FILTER) return 0;
    if (FILTER == CUBIC)  // with Pillow's sharpness of -0.5
        return distance < 1 ? (1.5f * distance - 2.5f) * distance * distance + 1
                            : ((2.5f - 0.5f * distance) * distance - 4) * distance + 2;
    const float pi_squared = 9.8696044f;
    return distance > 1e-4f ? 3 * sinpif(distance) * sinpif(distance / 3) / (pi_squared * distance * distance) : 1;
}

// One pixel of a plane. It takes ROWS rows at a time, which share the work on each column's weight.
__device__ float resized(const SAMPLE* __restrict__ plane, int pitch, int step, const Taps across, const Taps down) {
    const int ROWS = 4;
    float total = 0, across_weights = 0, down_weights = 0;
    for (int top = 0; top < down.count; top += ROWS) {
        const SAMPLE* rows[ROWS];
        float sums[ROWS];
#pragma unroll
        for (int row = 0; row < ROWS; ++row) {
            rows[row] = plane + (down.first + min(top + row, down.count - 1) * down.direction) * pitch;
            sums[row] = 0;
        }
        across_weights = 0;
        for (int tap = 0; tap < across.count; ++tap) {
            const float weight = weight_of(across, tap);
            const int column = (across.first + tap * across.direction) * step;
            across_weights += weight;
#pragma unroll
            for (int row = 0; row < ROWS; ++row) sums[row] += weight * rows[row][column];
        }
#pragma unroll
        for (int row = 0; row < ROWS; ++row) {
            const float weight = top + row < down.count ? weight_of(down, top + row) : 0;
            down_weights += weight;
            total += weight * sums[row];
        }
    }
    return total / (across_weights * down_weights);
}

// Colour. plan/tone.py has the constants' sources.

const float M1 = 2610.f / 16384, M2 = 2523.f / 32, C1 = 107.f / 128, C2 = 2413.f / 128, C3 = 2392.f / 128;
const float PQ_PEAK_NITS = 10000, HLG_PEAK_NITS = 1000, SDR_WHITE_NITS = 203;

__device__ __forceinline__ float mixed(const float* row, float3 values) {
    return row[0] * values.x + row[1] * values.y + row[2] * values.z;
}

__device__ __forceinline__ float clamped_affine(const float* row, float3 values, float high) {
    return fminf(fmaxf(mixed(row, values) + row[3], 0), high);
}

__device__ float pq_nits(float signal) {
    const float root = powf(signal, 1 / M2);
    return PQ_PEAK_NITS * powf(fmaxf(root - C1, 0) / (C2 - C3 * root), 1 / M1);
}

__device__ float pq_signal(float nits) {
    const float power = powf(nits / PQ_PEAK_NITS, M1);
    return powf((C1 + C2 * power) / (1 + C3 * power), M2);
}

__device__ float hlg_nits(float signal) {
    const float bright = (expf((signal - 0.55991073f) / 0.17883277f) + 0.28466892f) / 12;
    const float scene_light = signal > 0.5f ? bright : signal * signal / 3;
    return HLG_PEAK_NITS * powf(scene_light, 1.2f);  // the gamma of a display of 1,000 nits
}

__device__ float3 nits_of(float3 signal, int transfer) {
    if (transfer == PQ) return {pq_nits(signal.x), pq_nits(signal.y), pq_nits(signal.z)};
    if (transfer == HLG) return {hlg_nits(signal.x), hlg_nits(signal.y), hlg_nits(signal.z)};
    return {SDR_WHITE_NITS * powf(signal.x, 2.4f), SDR_WHITE_NITS * powf(signal.y, 2.4f),
            SDR_WHITE_NITS * powf(signal.z, 2.4f)};
}

__device__ float clipped_sdr_signal(float nits) {
    return powf(fminf(nits / SDR_WHITE_NITS, 1), 1 / 2.4f);
}

// The factor by which BT.2390's curve lowers this much light.
__device__ float dimming(float nits, float peak, float knee, float target) {
    const float signal = fminf(pq_signal(nits) / peak, 1);
    if (signal <= knee) return 1;
    const float along = (signal - knee) / (1 - knee), rest = 1 - along;
    const float spline = knee + along * rest * rest * (1 - knee) + along * along * (3 - 2 * along) * (target - knee);
    return pq_nits(spline * peak) / nits;
}

// From the samples of a frame in HDR or in wide primaries to BT.709 SDR's R, G and B, from 0 to 1.
__device__ __forceinline__ float3 tone_mapped(float3 samples, const Recipe& recipe) {
    const float3 signal = {clamped_affine(recipe.to_signal[0], samples, 1),
                           clamped_affine(recipe.to_signal[1], samples, 1),
                           clamped_affine(recipe.to_signal[2], samples, 1)};
    const float3 wide = nits_of(signal, recipe.transfer);
    const float3 nits = {fmaxf(mixed(recipe.to_bt709[0], wide), 0), fmaxf(mixed(recipe.to_bt709[1], wide), 0),
                         fmaxf(mixed(recipe.to_bt709[2], wide), 0)};
    if (recipe.transfer == GAMMA)
        return {clipped_sdr_signal(nits.x), clipped_sdr_signal(nits.y), clipped_sdr_signal(nits.z)};
    const float largest = fmaxf(nits.x, fmaxf(nits.y, nits.z));
    const float scale = dimming(largest, recipe.peak, recipe.knee, recipe.target) / SDR_WHITE_NITS;
    return {powf(nits.x * scale, 1 / 2.4f), powf(nits.y * scale, 1 / 2.4f), powf(nits.z * scale, 1 / 2.4f)};
}

// The output

struct Half {
    unsigned short bits;
};

__device__ void store(unsigned char* output, float value) { *output = (unsigned char)value; }
__device__ void store(float* output, float value) { *output = value; }
__device__ void store(Half* output, float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(output->bits) : "f"(value)); }

__device__ bool is_covered(int index, const Axis axis) {
    return index + axis.offset >= 0 && index + axis.offset < axis.resized;
}

extern "C" __global__ void resize(const Frames frames, const Recipe recipe, OUTPUT* output) {
    const Frame frame = frames.each[blockIdx.z];
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= frame.across.output || y >= frame.down.output) return;
    const bool shows_picture = is_covered(x, frame.across) && is_covered(y, frame.down);

    float3 values = {0, 0, 0};
    if (shows_picture) {
        Taps across = taps_at(x, frame.across, frame.across.length, recipe.antialias);
        Taps down = taps_at(y, frame.down, frame.down.length, recipe.antialias);
        values.x = resized(frame.planes[0], recipe.pitches[0], 1, across, down);
        if (recipe.plane_count > 1) {
            across = taps_at(x, frame.across, recipe.chroma_width, recipe.antialias);
            down = taps_at(y, frame.down, recipe.chroma_height, recipe.antialias);
            values.y = resized(frame.planes[1], recipe.pitches[1], recipe.chroma_step, across, down);
            values.z = resized(frame.planes[2], recipe.pitches[2], recipe.chroma_step, across, down);
        }
        if (recipe.transfer != AS_CODED) values = tone_mapped(values, recipe);
    }

    output += (size_t)blockIdx.z * frame.across.output * frame.down.output * recipe.channels;
    output += x * recipe.across_step + y * recipe.down_step;
#pragma unroll
    for (int channel = 0; channel < 3; ++channel) {
        const float level = shows_picture ? clamped_affine(recipe.matrix[channel], values, 255) : recipe.black[channel];
        if (channel < recipe.channels)
            store(output + channel * recipe.channel_step, level * recipe.gain[channel] + recipe.bias[channel]);
    }
}
