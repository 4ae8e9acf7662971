// More twins for cuda_instructions.py, written as those of tests/gpu/by_hand.cu are, whose macros they use.

KERNEL saxpy_float4(float a, const float4 *__restrict__ x, float4 *__restrict__ y, int n)
{
    int i = X;
    if (i >= n / 4)
        return;
    float4 p = x[i], q = y[i];
    y[i] = {a * p.x + q.x, a * p.y + q.y, a * p.z + q.z, a * p.w + q.w};
}

KERNEL triad(double a, const double *__restrict__ b, const double *__restrict__ c, double *__restrict__ out, int n)
{
    int i = X;
    if (i < n)
        out[i] = b[i] + a * c[i];
}

KERNEL greyscale(const unsigned char *__restrict__ rgb, unsigned char *__restrict__ out, int h, int w)
{
    int i = Y, j = X, at = i * w + j;
    if (i < h && j < w)
        out[at] = (77 * rgb[3 * at] + 150 * rgb[3 * at + 1] + 29 * rgb[3 * at + 2]) >> 8;
}

KERNEL gelu(IN x, OUT out, int n)
{
    int i = X;
    if (i >= n)
        return;
    float v = x[i];
    out[i] = 0.5f * v * (1.0f + tanhf(0.7978845608f * (v + 0.044715f * v * v * v)));
}

KERNEL transpose(IN a, OUT out, int h, int w)
{
    int i = Y, j = X;
    if (i < h && j < w)
        out[i * w + j] = a[j * h + i];
}

KERNEL lookup(IN table, const int *__restrict__ keys, OUT out, int n)
{
    int i = X;
    if (i < n)
        out[i] = table[keys[i]];
}

KERNEL count_values(const int *__restrict__ values, int *__restrict__ out, int n)
{
    int i = X;
    if (i < n)
        atomicAdd(&out[values[i]], 1);
}

KERNEL deposit(const int *__restrict__ cells, IN charge, OUT out, int n)
{
    int i = X;
    if (i < n)
        atomicAdd(&out[cells[i]], charge[i]);
}

KERNEL interpolate(IN table, IN x, OUT out, int n, int size)
{
    int i = X;
    if (i >= n)
        return;
    float place = x[i] * (size - 1);
    int k = min(int(place), size - 2);
    out[i] = table[k] + (place - k) * (table[k + 1] - table[k]);
}

KERNEL sparse_product(const int *__restrict__ starts, const int *__restrict__ columns, IN entries, IN x, OUT out, int n)
{
    int i = X;
    if (i >= n)
        return;
    float total = 0.0f;
    for (int k = starts[i]; k < starts[i + 1]; k++)
        total += entries[k] * x[columns[k]];
    out[i] = total;
}

KERNEL binary_search(IN edges, IN x, int *__restrict__ out, int n, int size)
{
    int i = X, low = 0, high = size;
    if (i >= n)
        return;
    float wanted = x[i];
    while (low < high) {
        int middle = (low + high) >> 1;
        if (edges[middle] < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    out[i] = low;
}

KERNEL row_sums(IN a, OUT out, int n, int w)
{
    int i = X;
    if (i >= n)
        return;
    float total = 0.0f;
    for (int k = 0; k < w; k++)
        total += a[i * w + k];
    out[i] = total;
}

KERNEL fir(IN signal, IN taps, OUT out, int n, int length)
{
    int i = X;
    if (i >= n)
        return;
    float total = 0.0f;
    for (int k = 0; k < length; k++)
        total += taps[k] * signal[i + k];
    out[i] = total;
}

KERNEL box_filter(IN image, int radius, OUT out, int h, int w)
{
    int i = Y, j = X;
    if (i >= h || j >= w)
        return;
    float total = 0.0f;
    for (int y = max(i - radius, 0); y < min(i + radius + 1, h); y++)
        for (int x = max(j - radius, 0); x < min(j + radius + 1, w); x++)
            total += image[y * w + x];
    out[i * w + j] = total;
}

KERNEL keep_large(IN x, IN y, OUT out, int n)
{
    int i = X;
    if (i < n && x[i] > 0.5f)
        out[i] = x[i] * y[i];
}

KERNEL histogram(IN x, float low, float scale, int *__restrict__ out, int n, int bins)
{
    int i = X;
    if (i >= n)
        return;
    int bin = int((x[i] - low) * scale);
    if (bin >= 0 && bin < bins)
        atomicAdd(&out[bin], 1);
}

KERNEL embed(IN table, const long long *__restrict__ rows, OUT out, int h, int w)
{
    int i = Y, j = X;
    if (i < h && j < w)
        out[i * w + j] = table[int(rows[i]) * w + j];
}

KERNEL rotate_image(IN image, float cosine, float sine, OUT out, int h, int w)
{
    int i = Y, j = X;
    if (i >= h || j >= w)
        return;
    float y = cosine * (i - (h >> 1)) - sine * (j - (w >> 1)) + (h >> 1);
    float x = sine * (i - (h >> 1)) + cosine * (j - (w >> 1)) + (w >> 1);
    int row = int(floorf(y)), column = int(floorf(x));
    if (row < 0 || row >= h - 1 || column < 0 || column >= w - 1)
        return;
    const float *at = image + row * w + column;
    float down = y - row, across = x - column;
    float upper = at[0] * (1.0f - across) + at[1] * across, lower = at[w] * (1.0f - across) + at[w + 1] * across;
    out[i * w + j] = upper * (1.0f - down) + lower * down;
}

KERNEL gray_scott(IN u, IN v, OUT out, int h, int w)
{
    int i = Y, j = X, at = i * w + j;
    if (i >= h || j >= w)
        return;
    float around = u[(i + h - 1) % h * w + j] + u[(i + 1) % h * w + j] + u[i * w + (j + w - 1) % w] + u[i * w + (j + 1) % w];
    out[at] = u[at] + 0.16f * (around - 4.0f * u[at]) - u[at] * v[at] * v[at] + 0.035f * (1.0f - u[at]);
}

KERNEL bilateral(IN image, int radius, OUT out, int h, int w)
{
    int i = Y, j = X;
    if (i >= h || j >= w)
        return;
    float centre = image[i * w + j], total = 0.0f, weights = 0.0f;
    for (int di = -radius; di <= radius; di++)
        for (int dj = -radius; dj <= radius; dj++)
            if (i + di >= 0 && i + di < h && j + dj >= 0 && j + dj < w) {
                float near = image[(i + di) * w + j + dj], change = near - centre;
                float weight = expf(-50.0f * change * change - 0.1f * (di * di + dj * dj));
                total += weight * near;
                weights += weight;
            }
    out[i * w + j] = total / weights;
}
