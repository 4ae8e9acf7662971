// The kernels of ispc_workloads.py in ISPC, with no bounds checks.
//
// A twin takes its kernel's arguments, then the grid, then the last extent of each array, as far as it needs them.
// One whose name ends in `_2` or `_3` is another way to write it, and one that ends in `_f64` is for float64.

#define U uniform

export void mandelbrot(U float step, U int limit, U int out[], U int h, U int w) {
    for (U int i = 0; i < h; i++) foreach (j = 0 ... w) {
        float cr = j * step - 2.0f, ci = i * step - 1.25f, zr = 0, zi = 0;
        int n = 0;
        for (; n < limit; n++) {
            if (zr * zr + zi * zi > 4.0f) break;
            float real = zr * zr - zi * zi + cr, imaginary = 2.0f * zr * zi + ci;
            unmasked { zr = real; zi = imaginary; }
        }
        out[i * w + j] = n;
    }
}

// ISPC has no erf. This is formula 7.1.26 of Abramowitz and Stegun, which is cheaper and less exact than ours.
static inline float normal_cdf(float x) {
    float z = abs(x) * 0.70710678f;
    float t = 1.0f / (1.0f + 0.3275911f * z);
    float sum = t * (0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
    float tail = 0.5f * sum * exp(-z * z);
    return x > 0 ? 1.0f - tail : tail;
}

export void black_scholes(U float rate, U float sigma, U float spot[], U float strike[], U float years[],
                          U float call[], U int n) {
    foreach (i = 0 ... n) {
        float spread = sigma * sqrt(years[i]);
        float d1 = (log(spot[i] / strike[i]) + (rate + 0.5f * sigma * sigma) * years[i]) / spread;
        call[i] = spot[i] * normal_cdf(d1) - strike[i] * exp(-rate * years[i]) * normal_cdf(d1 - spread);
    }
}

export void nbody(U float x[], U float y[], U float z[], U float mass[], U float out[], U int n) {
    foreach (i = 0 ... n) {
        float px = x[i], py = y[i], pz = z[i], ax = 0, ay = 0, az = 0;
        for (U int k = 0; k < n; k++) {
            float dx = x[k] - px, dy = y[k] - py, dz = z[k] - pz;
            float inverse = rsqrt(dx * dx + dy * dy + dz * dz + 0.01f);
            float pull = mass[k] * inverse * inverse * inverse;
            ax += dx * pull; ay += dy * pull; az += dz * pull;
        }
        out[i] = ax; out[n + i] = ay; out[2 * n + i] = az;
    }
}

export void hash_rounds(U uint32 keys[], U int rounds, U uint32 out[], U int n) {
    foreach (i = 0 ... n) {
        uint32 h = keys[i];
        for (U int k = 0; k < rounds; k++) {
            h = (h ^ (h >> 16)) * 0x7FEB352Du;
            h = (h ^ (h >> 15)) * 0x846CA68Bu;
        }
        out[i] = h;
    }
}

export void ray_march(U float step, U float out[], U int h, U int w) {
    for (U int i = 0; i < h; i++) foreach (j = 0 ... w) {
        float dx = j * step - 0.5f, dy = i * step - 0.5f;
        float scale = 1.0f / sqrt(dx * dx + dy * dy + 1.0f), t = 0;
        for (U int k = 0; k < 64; k++) {
            float x = t * dx * scale, y = t * dy * scale, z = t * scale - 3.0f;
            float ring = sqrt(x * x + z * z) - 1.0f;
            float distance = min(sqrt(ring * ring + y * y) - 0.3f, y + 1.0f);
            if (distance < 0.001f || t > 20.0f) break;
            t += distance;
        }
        out[i * w + j] = t;
    }
}

// Life sums in bytes, which its cells of 0 and 1 allow. The first and last columns are scalar code.
#define AROUND(left, j, right) \
    (up[left] + up[j] + up[right] + row[left] + row[right] + down[left] + down[j] + down[right])
#define RULE(n, cell) ((n == 3) | ((n == 2) & (cell != 0)) ? (uint8)1 : (uint8)0)

static inline void life_row(U uint8 *U up, U uint8 *U row, U uint8 *U down, U uint8 *U out, U int w) {
    foreach (j = 1 ... w - 1) {
        uint8 n = AROUND(j - 1, j, j + 1);
        out[j] = RULE(n, row[j]);
    }
}

static inline void life_cell(U uint8 *U up, U uint8 *U row, U uint8 *U down, U uint8 *U out,
                             U int left, U int j, U int right) {
    U uint8 n = AROUND(left, j, right);
    out[j] = RULE(n, row[j]);
}

export void life(U uint8 cells[], U uint8 out[], U int h, U int w) {
    for (U int i = 0; i < h; i++) {
        U uint8 *U up = cells + (i + h - 1) % h * w, *U row = cells + i * w, *U down = cells + (i + 1) % h * w;
        life_cell(up, row, down, out + i * w, w - 1, 0, 1);
        life_row(up, row, down, out + i * w, w);
        life_cell(up, row, down, out + i * w, w - 2, w - 1, 0);
    }
}

export void life_clamped(U uint8 cells[], U uint8 out[], U int h, U int w) {
    for (U int i = 0; i < h; i++) {
        U uint8 *U up = cells + max(i - 1, 0) * w, *U row = cells + i * w, *U down = cells + min(i + 1, h - 1) * w;
        life_cell(up, row, down, out + i * w, 0, 0, 1);
        life_row(up, row, down, out + i * w, w);
        life_cell(up, row, down, out + i * w, w - 2, w - 1, w - 1);
    }
}

export void life_bordered(U uint8 cells[], U uint8 out[], U int h, U int w) {
    for (U int i = 1; i < h - 1; i++) life_row(cells + (i - 1) * w, cells + i * w, cells + (i + 1) * w, out + i * w, w);
}

export void life_of_bools(U uint8 cells[], U uint8 out[], U int h, U int w) {
    U uint8 *U dead = U new U uint8[w];
    memset(dead, 0, w);
    for (U int i = 0; i < h; i++) {
        U uint8 *U row = cells + i * w;
        U uint8 *U up = i > 0 ? row - w : dead, *U down = i < h - 1 ? row + w : dead;
        life_row(up, row, down, out + i * w, w);
        for (U int j = 0; j < w; j += w - 1) {
            U int side = j == 0 ? 1 : j - 1;
            U uint8 n = up[j] + down[j] + up[side] + row[side] + down[side];
            out[i * w + j] = RULE(n, row[j]);
        }
    }
    delete[] dead;
}

export void sobel(U uint8 image[], U uint8 out[], U int h, U int w) {
    for (U int i = 1; i < h - 1; i++) {
        U uint8 *U row = image + i * w;
        U uint8 *U up = row - w, *U down = row + w;
        foreach (j = 1 ... w - 1) {
            int16 rising = (int16)up[j + 1] - (int16)down[j - 1], falling = (int16)down[j + 1] - (int16)up[j - 1];
            int16 level = (int16)row[j + 1] - (int16)row[j - 1], upright = (int16)down[j] - (int16)up[j];
            int16 across = falling + rising + level + level, along = falling - rising + upright + upright;
            int16 size = max(across, -across) + max(along, -along);
            out[i * w + j] = (uint8)min(size, (int16)255);
        }
    }
}

export void greyscale(U uint8 rgb[], U uint8 out[], U int h, U int w) {
    foreach (i = 0 ... h * w) {
        uint16 r = rgb[3 * i], g = rgb[3 * i + 1], b = rgb[3 * i + 2];
        out[i] = (uint8)(((uint16)77 * r + (uint16)150 * g + (uint16)29 * b) >> 8);
    }
}

export void greyscale_2(U uint8 rgb[], U uint8 out[], U int h, U int w) {
    for (U int i = 0; i < h * w; i++)
        out[i] = (77 * (U int)rgb[3 * i] + 150 * (U int)rgb[3 * i + 1] + 29 * (U int)rgb[3 * i + 2]) >> 8;
}

// One gather of words in place of three of bytes. The last word would end past the image.
export void greyscale_3(U uint8 rgb[], U uint8 out[], U int h, U int w) {
    U int last = h * w - 1;
    foreach (i = 0 ... last) {
        uint32 pixel = *((U uint32 *)(rgb + 3 * i));
        out[i] = (77 * (pixel & 255) + 150 * (pixel >> 8 & 255) + 29 * (pixel >> 16 & 255)) >> 8;
    }
    greyscale_2(rgb + 3 * last, out + last, 1, 1);
}

export void blend(U uint8 a[], U uint8 b[], U uint8 alpha[], U uint8 out[], U int n) {
    foreach (i = 0 ... n) {
        uint16 share = alpha[i];
        out[i] = (uint8)(((uint16)a[i] * share + (uint16)b[i] * ((uint16)255 - share) + (uint16)127) / (uint16)255);
    }
}

export void motion_mask(U uint8 a[], U uint8 b[], U int level, U uint8 out[], U int h, U int w) {
    foreach (i = 0 ... h * w) out[i] = max(a[i], b[i]) - min(a[i], b[i]) > (U uint8)level ? (uint8)255 : (uint8)0;
}

export void apply_curve(U uint8 curve[], U uint8 image[], U uint8 out[], U int h, U int w) {
    foreach (i = 0 ... h * w) out[i] = curve[image[i]];
}

export void apply_curve_2(U uint8 curve[], U uint8 image[], U uint8 out[], U int h, U int w) {
    for (U int i = 0; i < h * w; i++) out[i] = curve[image[i]];
}

export void dilate(U uint8 image[], U uint8 out[], U int h, U int w) {
    for (U int i = 0; i < h; i++) {
        U uint8 *U rows[5];
        for (U int d = 0; d < 5; d++) rows[d] = image + clamp(i + d - 2, 0, h - 1) * w;
        foreach (j = 2 ... w - 2) {
            uint8 top = 0;
            for (U int d = 0; d < 5; d++) for (U int dj = -2; dj <= 2; dj++) top = max(top, rows[d][j + dj]);
            out[i * w + j] = top;
        }
        for (U int edge = 0; edge < 4; edge++) {
            U int j = edge < 2 ? edge : w - 4 + edge;
            U uint8 top = 0;
            for (U int d = 0; d < 5; d++) for (U int dj = -2; dj <= 2; dj++)
                top = max(top, rows[d][clamp(j + dj, 0, w - 1)]);
            out[i * w + j] = top;
        }
    }
}

// Lanes across the rows; lanes along a row, which sums in another order; and no lanes.
#define SPARSE_PRODUCTS(name, real) \
    export void name(U int starts[], U int columns[], U real entries[], U real x[], U real out[], U int n) { \
        foreach (i = 0 ... n) { \
            real total = 0; \
            int stop = starts[i + 1]; \
            for (int k = starts[i]; k < stop; k++) total += entries[k] * x[columns[k]]; \
            out[i] = total; \
        } \
    } \
    export void name##_2(U int starts[], U int columns[], U real entries[], U real x[], U real out[], U int n) { \
        for (U int i = 0; i < n; i++) { \
            real total = 0; \
            foreach (k = starts[i] ... starts[i + 1]) total += entries[k] * x[columns[k]]; \
            out[i] = reduce_add(total); \
        } \
    } \
    export void name##_3(U int starts[], U int columns[], U real entries[], U real x[], U real out[], U int n) { \
        for (U int i = 0; i < n; i++) { \
            U real total = 0; \
            for (U int k = starts[i]; k < starts[i + 1]; k++) total += entries[k] * x[columns[k]]; \
            out[i] = total; \
        } \
    }
SPARSE_PRODUCTS(sparse_product, float)
SPARSE_PRODUCTS(sparse_product_f64, double)

export void interpolate(U double table[], U double x[], U double out[], U int n, U int size) {
    foreach (i = 0 ... n) {
        double place = x[i] * (size - 1);
        int k = min((int)place, size - 2);
        double low = table[k];
        out[i] = low + (place - k) * (table[k + 1] - low);
    }
}

export void rotate_image(U float image[], U float cosine, U float sine, U float out[], U int h, U int w) {
    for (U int i = 0; i < h; i++) foreach (j = 0 ... w) {
        float y = cosine * (i - h / 2) - sine * (j - w / 2) + h / 2;
        float x = sine * (i - h / 2) + cosine * (j - w / 2) + w / 2;
        int row = (int)floor(y), column = (int)floor(x);
        if ((row >= 0) & (row < h - 1) & (column >= 0) & (column < w - 1)) {
            float down = y - row, across = x - column;
            int at = row * w + column;
            float upper = image[at] * (1.0f - across) + image[at + 1] * across;
            float lower = image[at + w] * (1.0f - across) + image[at + w + 1] * across;
            out[i * w + j] = upper * (1.0f - down) + lower * down;
        }
    }
}

export void binary_search(U float edges[], U float x[], U int out[], U int n, U int size) {
    foreach (i = 0 ... n) {
        int low = 0, high = size;
        float wanted = x[i];
        while (low < high) {
            int middle = (low + high) >> 1;
            bool is_less = edges[middle] < wanted;
            low = is_less ? middle + 1 : low;
            high = is_less ? high : middle;
        }
        out[i] = low;
    }
}

static inline float spring(U float points[], int j, float x, float y, float z) {
    float dx = points[3 * j] - x, dy = points[3 * j + 1] - y, dz = points[3 * j + 2] - z;
    float stretch = sqrt(dx * dx + dy * dy + dz * dz) - 0.1f;
    return stretch * stretch;
}

export void spring_forces(U int neighbours[], U float points[], U float out[], U int n, U int count) {
    foreach (i = 0 ... n) {
        float x = points[3 * i], y = points[3 * i + 1], z = points[3 * i + 2], total = 0;
        for (U int k = 0; k < count; k++) total += spring(points, neighbours[i * count + k], x, y, z);
        out[i] = total;
    }
}

export void spring_forces_2(U int neighbours[], U float points[], U float out[], U int n, U int count) {
    for (U int i = 0; i < n; i++) {
        float total = 0;
        foreach (k = 0 ... count)
            total += spring(points, neighbours[i * count + k], points[3 * i], points[3 * i + 1], points[3 * i + 2]);
        out[i] = reduce_add(total);
    }
}
