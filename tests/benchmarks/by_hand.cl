// The workloads of opencl_race.py as one would write them in OpenCL C: no checks, 32-bit indices, restrict pointers.
// Each takes the workload's arguments, and then the grid's extents.

kernel void saxpy(float a, global const float *restrict x, global float *restrict y, int n)
{
    int i = get_global_id(0);
    if (i < n)
        y[i] = a * x[i] + y[i];
}

kernel void stencil(global const float *restrict u, global float *restrict out, int h, int w)
{
    int i = get_global_id(1), j = get_global_id(0);
    int at = i * w + j;
    if (i > 0 && i < h - 1 && j > 0 && j < w - 1)
        out[at] = 0.25f * (u[at - w] + u[at + w] + u[at - 1] + u[at + 1]);
}

static inline float normal_cdf(float x)
{
    return 0.5f + 0.5f * erf(x * 0.7071067811865476f);
}

kernel void black_scholes(float rate, float sigma, global const float *restrict spot,
                          global const float *restrict strike, global const float *restrict years,
                          global float *restrict call, int n)
{
    int i = get_global_id(0);
    if (i >= n)
        return;
    float spread = sigma * sqrt(years[i]);
    float d1 = (log(spot[i] / strike[i]) + (rate + 0.5f * sigma * sigma) * years[i]) / spread;
    call[i] = spot[i] * normal_cdf(d1) - strike[i] * exp(-rate * years[i]) * normal_cdf(d1 - spread);
}

kernel void mandelbrot(float step, int limit, global int *restrict out, int h, int w)
{
    int i = get_global_id(1), j = get_global_id(0);
    if (i >= h || j >= w)
        return;
    float cr = j * step - 2.0f, ci = i * step - 1.25f, zr = 0.0f, zi = 0.0f;
    int n = 0;
    for (; n < limit && zr * zr + zi * zi <= 4.0f; n++) {
        float next = zr * zr - zi * zi + cr;
        zi = 2.0f * zr * zi + ci;
        zr = next;
    }
    out[i * w + j] = n;
}

kernel void nbody(global const float *restrict x, global const float *restrict y, global const float *restrict z,
                  global const float *restrict mass, global float *restrict out, int n)
{
    int i = get_global_id(0);
    if (i >= n)
        return;
    float xi = x[i], yi = y[i], zi = z[i], ax = 0.0f, ay = 0.0f, az = 0.0f;
    for (int k = 0; k < n; k++) {
        float dx = x[k] - xi, dy = y[k] - yi, dz = z[k] - zi;
        float r2 = dx * dx + dy * dy + dz * dz + 0.01f;
        float pull = mass[k] / (r2 * sqrt(r2));
        ax += dx * pull;
        ay += dy * pull;
        az += dz * pull;
    }
    out[i] = ax;
    out[n + i] = ay;
    out[2 * n + i] = az;
}

kernel void gaussian_blur(global const float *restrict weights, global const uchar *restrict image,
                          global float *restrict out, int h, int w)
{
    int i = get_global_id(1), j = get_global_id(0);
    if (i >= h || j >= w)
        return;
    float total = 0.0f;
    for (int di = 0; di < 5; di++)
        for (int dj = 0; dj < 5; dj++)
            total += weights[di * 5 + dj] * image[clamp(i + di - 2, 0, h - 1) * w + clamp(j + dj - 2, 0, w - 1)];
    out[i * w + j] = total;
}

// The matrices are square.
kernel void matmul(global const float *restrict a, global const float *restrict b, global float *restrict out,
                   int h, int w)
{
    int i = get_global_id(1), j = get_global_id(0);
    if (i >= h || j >= w)
        return;
    float total = 0.0f;
    for (int k = 0; k < w; k++)
        total += a[i * w + k] * b[k * w + j];
    out[i * w + j] = total;
}

__attribute__((reqd_work_group_size(16, 16, 1)))
kernel void tiled_matmul(global const float *restrict a, global const float *restrict b, global float *restrict out,
                         int h, int w)
{
    local float left[16][16], right[16][16];
    int i = get_global_id(1), j = get_global_id(0), y = get_local_id(1), x = get_local_id(0);
    float total = 0.0f;
    for (int tile = 0; tile < w / 16; tile++) {
        left[y][x] = a[i * w + tile * 16 + x];
        right[y][x] = b[(tile * 16 + y) * w + j];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 16; k++)
            total += left[y][k] * right[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[i * w + j] = total;
}

__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void group_sums(global const float *restrict x, global float *restrict out, int n)
{
    local float partial[256];
    int t = get_local_id(0);
    partial[t] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = 128; step > 0; step /= 2) {
        if (t < step)
            partial[t] += partial[t + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (t == 0)
        out[get_group_id(0)] = partial[0];
}

kernel void lookup(global const float *restrict table, global const int *restrict keys, global float *restrict out,
                   int n)
{
    int i = get_global_id(0);
    if (i < n)
        out[i] = table[keys[i]];
}
