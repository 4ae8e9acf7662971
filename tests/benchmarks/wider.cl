// The wider and further workloads as one would write them in OpenCL C: no checks, 32-bit indices, restrict pointers.
// Each takes the workload's arguments, the grid's extents, and then the last extent of each array argument it asks for.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define IN(type) global const type *restrict
#define OUT(type) global type *restrict
#define ITEM int i = get_global_id(0); if (i >= n) return
#define CELL int i = get_global_id(1), j = get_global_id(0); if (i >= h || j >= w) return

kernel void triad(double a, IN(double) b, IN(double) c, OUT(double) out, int n)
{
    ITEM;
    out[i] = b[i] + a * c[i];
}

kernel void heat3d(IN(float) u, OUT(float) out, int d, int h, int w)
{
    int i = get_global_id(2), j = get_global_id(1), k = get_global_id(0), at = (i * h + j) * w + k;
    if (i > 0 && i < d - 1 && j > 0 && j < h - 1 && k > 0 && k < w - 1)
        out[at] = 0.4f * u[at] + 0.1f * (u[at - h * w] + u[at + h * w] + u[at - w] + u[at + w] + u[at - 1] + u[at + 1]);
}

kernel void life(IN(uchar) cells, OUT(uchar) out, int h, int w)
{
    CELL;
    int alive = 0;
    for (int di = -1; di < 2; di++)
        for (int dj = -1; dj < 2; dj++)
            alive += cells[(i + di + h) % h * w + (j + dj + w) % w];
    out[i * w + j] = alive == 3 || (alive == 4 && cells[i * w + j] == 1);
}

kernel void box_filter(IN(float) image, int radius, OUT(float) out, int h, int w)
{
    CELL;
    float total = 0.0f;
    for (int y = max(i - radius, 0); y < min(i + radius + 1, h); y++)
        for (int x = max(j - radius, 0); x < min(j + radius + 1, w); x++)
            total += image[y * w + x];
    out[i * w + j] = total;
}

kernel void bilateral(IN(float) image, int radius, OUT(float) out, int h, int w)
{
    CELL;
    float total = 0.0f, weights = 0.0f;
    for (int di = -radius; di <= radius; di++)
        for (int dj = -radius; dj <= radius; dj++)
            if (i + di >= 0 && i + di < h && j + dj >= 0 && j + dj < w) {
                float other = image[(i + di) * w + j + dj], change = other - image[i * w + j];
                float weight = exp(-50.0f * change * change - 0.1f * (di * di + dj * dj));
                total += weight * other;
                weights += weight;
            }
    out[i * w + j] = total / weights;
}

kernel void greyscale(IN(uchar) rgb, OUT(uchar) out, int h, int w)
{
    CELL;
    int at = i * w + j;
    out[at] = (77 * rgb[3 * at] + 150 * rgb[3 * at + 1] + 29 * rgb[3 * at + 2]) >> 8;
}

kernel void brighten(IN(uchar) image, OUT(uchar) out, int h, int w)
{
    CELL;
    int level = image[i * w + j] * 3 / 2 + 10;
    out[i * w + j] = level < 255 ? level : 255;
}

kernel void haversine(IN(double) lat, IN(double) lon, OUT(double) out, int n)
{
    ITEM;
    double north = sin(0.5 * (lat[i] - 0.9)), east = sin(0.5 * lon[i]);
    out[i] = 12742.0 * asin(sqrt(north * north + 0.62 * cos(lat[i]) * east * east));
}

kernel void gelu(IN(float) x, OUT(float) out, int n)
{
    ITEM;
    out[i] = 0.5f * x[i] * (1.0f + tanh(0.7978845608f * (x[i] + 0.044715f * x[i] * x[i] * x[i])));
}

kernel void polar(IN(float) x, IN(float) y, OUT(float) out, int n)
{
    ITEM;
    out[i] = atan2(y[i], x[i]) + pow(x[i] * x[i] + y[i] * y[i], 0.3f);
}

kernel void kepler(IN(double) mean, IN(double) eccentricity, OUT(double) out, int n)
{
    ITEM;
    double angle = mean[i], e = eccentricity[i];
    for (int pass = 0; pass < 30; pass++) {
        double change = (angle - e * sin(angle) - mean[i]) / (1.0 - e * cos(angle));
        angle -= change;
        if (fabs(change) < 1e-10)
            break;
    }
    out[i] = angle;
}

kernel void collatz(OUT(int) out, int n)
{
    ITEM;
    int steps = 0;
    for (long value = i + 1; value != 1; steps++)
        value = value & 1 ? 3 * value + 1 : value >> 1;
    out[i] = steps;
}

kernel void hash_rounds(IN(uint) keys, int rounds, OUT(uint) out, int n)
{
    ITEM;
    uint h = keys[i];
    for (int pass = 0; pass < rounds; pass++) {
        h = (h ^ h >> 16) * 0x7FEB352Du;
        h = (h ^ h >> 15) * 0x846CA68Bu;
    }
    out[i] = h;
}

kernel void rotate_image(IN(float) image, float cosine, float sine, OUT(float) out, int h, int w)
{
    CELL;
    float y = cosine * (i - h / 2) - sine * (j - w / 2) + h / 2, x = sine * (i - h / 2) + cosine * (j - w / 2) + w / 2;
    int row = floor(y), column = floor(x), at = row * w + column;
    if (row >= 0 && row < h - 1 && column >= 0 && column < w - 1) {
        float down = y - row, across = x - column;
        float upper = image[at] * (1.0f - across) + image[at + 1] * across;
        float lower = image[at + w] * (1.0f - across) + image[at + w + 1] * across;
        out[i * w + j] = upper * (1.0f - down) + lower * down;
    }
}

kernel void binary_search(IN(float) edges, IN(float) x, OUT(int) out, int n, int count)
{
    ITEM;
    int low = 0, high = count;
    while (low < high) {
        int middle = (low + high) >> 1;
        if (edges[middle] < x[i])
            low = middle + 1;
        else
            high = middle;
    }
    out[i] = low;
}

kernel void sparse_product(IN(int) starts, IN(int) columns, IN(float) entries, IN(float) x, OUT(float) out, int n)
{
    ITEM;
    float total = 0.0f;
    for (int k = starts[i]; k < starts[i + 1]; k++)
        total += entries[k] * x[columns[k]];
    out[i] = total;
}

kernel void row_sums(IN(float) a, OUT(float) out, int n, int w)
{
    ITEM;
    float total = 0.0f;
    for (int k = 0; k < w; k++)
        total += a[i * w + k];
    out[i] = total;
}

kernel void nearest_centre(IN(float) points, IN(float) centres, OUT(int) out, int n, int w)
{
    ITEM;
    int best = 0;
    float least = 1e30f;
    for (int c = 0; c < 32; c++) {
        float total = 0.0f;
        for (int d = 0; d < w; d++) {
            float gap = points[i * w + d] - centres[c * w + d];
            total += gap * gap;
        }
        if (total < least) {
            best = c;
            least = total;
        }
    }
    out[i] = best;
}

kernel void move_particles(float dt, IN(float) velocity, OUT(float) position, int h, int w)
{
    CELL;
    position[i * w + j] += dt * velocity[i * w + j];
}

kernel void transpose(IN(float) a, OUT(float) out, int h, int w)
{
    CELL;
    out[i * w + j] = a[j * h + i];
}

kernel void rare_branch(IN(float) x, OUT(float) out, int n)
{
    ITEM;
    float value = x[i];
    if (value > 0.99f)
        for (int pass = 0; pass < 20; pass++)
            value = sqrt(value * value + 0.5f);
    out[i] = value;
}

kernel void fir(IN(float) signal, IN(float) taps, OUT(float) out, int n, int length, int count)
{
    ITEM;
    float total = 0.0f;
    for (int k = 0; k < count; k++)
        total += taps[k] * signal[i + k];
    out[i] = total;
}

kernel void small_grid(IN(float) a, IN(float) b, OUT(float) out, int h, int w)
{
    CELL;
    int at = i * w + j;
    out[at] = sqrt(a[at] * a[at] + b[at] * b[at]);
}

kernel void gray_scott(IN(float) u, IN(float) v, OUT(float) out, int h, int w)
{
    CELL;
    float here = u[i * w + j], other = v[i * w + j];
    float around = u[(i + h - 1) % h * w + j] + u[(i + 1) % h * w + j];
    around += u[i * w + (j + w - 1) % w] + u[i * w + (j + 1) % w];
    out[i * w + j] = here + 0.16f * (around - 4.0f * here) - here * other * other + 0.035f * (1.0f - here);
}

kernel void sobel(IN(uchar) image, OUT(uchar) out, int h, int w)
{
    int i = get_global_id(1), j = get_global_id(0), at = i * w + j, across = 0, down = 0;
    if (i > 0 && i < h - 1 && j > 0 && j < w - 1) {
        for (int d = -1; d < 2; d++) {
            across += (d ? 1 : 2) * (image[at + d * w + 1] - image[at + d * w - 1]);
            down += (d ? 1 : 2) * (image[at + w + d] - image[at - w + d]);
        }
        out[at] = min(abs(across) + abs(down), 255u);
    }
}

kernel void softmax(IN(float) a, OUT(float) out, int n, int w)
{
    ITEM;
    float top = a[i * w], total = 0.0f;
    for (int k = 0; k < w; k++)
        top = a[i * w + k] > top ? a[i * w + k] : top;
    for (int k = 0; k < w; k++)
        total += exp(a[i * w + k] - top);
    for (int k = 0; k < w; k++)
        out[i * w + k] = exp(a[i * w + k] - top) / total;
}

kernel void matvec(IN(double) a, IN(double) x, OUT(double) out, int n, int w)
{
    ITEM;
    double total = 0.0;
    for (int k = 0; k < w; k++)
        total += a[i * w + k] * x[k];
    out[i] = total;
}

kernel void ragged_maximum(IN(long) starts, IN(float) values, OUT(float) out, int n)
{
    ITEM;
    float top = -1.0f;
    for (long k = starts[i]; k < starts[i + 1]; k++)
        top = values[k] > top ? values[k] : top;
    out[i] = top;
}

kernel void normalise(IN(float) points, OUT(float) out, int n)
{
    ITEM;
    float x = points[3 * i], y = points[3 * i + 1], z = points[3 * i + 2], size = sqrt(x * x + y * y + z * z);
    out[3 * i] = x / size;
    out[3 * i + 1] = y / size;
    out[3 * i + 2] = z / size;
}

kernel void interpolate(IN(double) table, IN(double) x, OUT(double) out, int n, int count)
{
    ITEM;
    double place = x[i] * (count - 1);
    int k = min((int)place, count - 2);
    out[i] = table[k] + (place - k) * (table[k + 1] - table[k]);
}

kernel void julia(double spacing, OUT(int) out, int h, int w)
{
    CELL;
    double x = j * spacing - 1.5, y = i * spacing - 1.5;
    int count = 0;
    for (; count < 200; count++) {
        double next = x * x - y * y - 0.8;
        y = 2.0 * x * y + 0.156;
        x = next;
        if (x * x + y * y > 4.0)
            break;
    }
    out[i * w + j] = count;
}

kernel void split_mix(IN(ulong) seeds, OUT(ulong) out, int n)
{
    ITEM;
    ulong z = seeds[i] + 0x9E3779B97F4A7C15ul;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ul;
    z = (z ^ z >> 27) * 0x94D049BB133111EBul;
    out[i] = z ^ z >> 31;
}

kernel void random_walk(int steps, OUT(int) out, int n)
{
    ITEM;
    uint state = 3 * i + 1;
    int position = 0;
    for (int pass = 0; pass < steps; pass++) {
        state = state * 1664525u + 1013904223u;
        position += state >> 31 ? 1 : -1;
    }
    out[i] = position;
}

kernel void common_divisor(IN(int) a, IN(int) b, OUT(int) out, int n)
{
    ITEM;
    int x = a[i], y = b[i];
    while (y != 0) {
        int rest = x % y;
        x = y;
        y = rest;
    }
    out[i] = x;
}

kernel void damped_wave(IN(double) t, OUT(double) out, int n)
{
    ITEM;
    out[i] = exp(-0.1 * t[i]) * cos(3.0 * t[i]) + log(1.0 + t[i]);
}

kernel void count_values(IN(uchar) values, global int *out, int n)
{
    ITEM;
    atomic_inc(&out[values[i]]);
}

kernel void deposit(IN(int) cells, IN(float) charge, global float *out, int n)
{
    ITEM;
    volatile global uint *cell = (volatile global uint *)&out[cells[i]];
    uint seen;
    do
        seen = *cell;
    while (atomic_cmpxchg(cell, seen, as_uint(as_float(seen) + charge[i])) != seen);
}

kernel void count_inside(IN(float) x, IN(float) y, global int *out, int n)
{
    ITEM;
    if (x[i] * x[i] + y[i] * y[i] < 1.0f)
        atomic_inc(out);
}
