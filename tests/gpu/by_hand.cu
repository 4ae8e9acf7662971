// The workloads of race.py as one would write them in CUDA C: no checks, 32-bit indices, restricted pointers.
// Each takes the workload's arguments, and then the grid's extents.
#define KERNEL extern "C" __global__ void
#define IN const float *__restrict__
#define OUT float *__restrict__
#define X int(blockIdx.x * blockDim.x + threadIdx.x)
#define Y int(blockIdx.y * blockDim.y + threadIdx.y)

KERNEL saxpy(float a, IN x, OUT y, int n)
{
    int i = X;
    if (i < n)
        y[i] = a * x[i] + y[i];
}

KERNEL stencil(IN u, OUT out, int h, int w)
{
    int i = Y, j = X, at = i * w + j;
    if (i > 0 && i < h - 1 && j > 0 && j < w - 1)
        out[at] = 0.25f * (u[at - w] + u[at + w] + u[at - 1] + u[at + 1]);
}

__device__ float normal_cdf(float x)
{
    return 0.5f + 0.5f * erff(x * 0.7071067811865476f);
}

KERNEL black_scholes(float rate, float sigma, IN spot, IN strike, IN years, OUT call, int n)
{
    int i = X;
    if (i >= n)
        return;
    float spread = sigma * sqrtf(years[i]);
    float d1 = (logf(spot[i] / strike[i]) + (rate + 0.5f * sigma * sigma) * years[i]) / spread;
    call[i] = spot[i] * normal_cdf(d1) - strike[i] * expf(-rate * years[i]) * normal_cdf(d1 - spread);
}

KERNEL mandelbrot(float step, int limit, int *__restrict__ out, int h, int w)
{
    int i = Y, j = X, n = 0;
    if (i >= h || j >= w)
        return;
    float cr = j * step - 2.0f, ci = i * step - 1.25f, zr = 0.0f, zi = 0.0f;
    for (; n < limit && zr * zr + zi * zi <= 4.0f; n++) {
        float next = zr * zr - zi * zi + cr;
        zi = 2.0f * zr * zi + ci;
        zr = next;
    }
    out[i * w + j] = n;
}

KERNEL nbody(IN x, IN y, IN z, IN mass, OUT out, int n)
{
    int i = X;
    if (i >= n)
        return;
    float xi = x[i], yi = y[i], zi = z[i], ax = 0.0f, ay = 0.0f, az = 0.0f;
    for (int k = 0; k < n; k++) {
        float dx = x[k] - xi, dy = y[k] - yi, dz = z[k] - zi;
        float r2 = dx * dx + dy * dy + dz * dz + 0.01f;
        float pull = mass[k] / (r2 * sqrtf(r2));
        ax += dx * pull;
        ay += dy * pull;
        az += dz * pull;
    }
    out[i] = ax;
    out[n + i] = ay;
    out[2 * n + i] = az;
}

KERNEL gaussian_blur(IN weights, const unsigned char *__restrict__ image, OUT out, int h, int w)
{
    int i = Y, j = X;
    if (i >= h || j >= w)
        return;
    float total = 0.0f;
    for (int di = 0; di < 5; di++)
        for (int dj = 0; dj < 5; dj++)
            total += weights[di * 5 + dj] * image[min(max(i + di - 2, 0), h - 1) * w + min(max(j + dj - 2, 0), w - 1)];
    out[i * w + j] = total;
}

// The matrices are square.
KERNEL matmul(IN a, IN b, OUT out, int h, int w)
{
    int i = Y, j = X;
    if (i >= h || j >= w)
        return;
    float total = 0.0f;
    for (int k = 0; k < w; k++)
        total += a[i * w + k] * b[k * w + j];
    out[i * w + j] = total;
}

KERNEL tiled_matmul(IN a, IN b, OUT out, int h, int w)
{
    __shared__ float left[16][16], right[16][16];
    int i = Y, j = X, y = threadIdx.y, x = threadIdx.x;
    float total = 0.0f;
    for (int tile = 0; tile < w / 16; tile++) {
        left[y][x] = a[i * w + tile * 16 + x];
        right[y][x] = b[(tile * 16 + y) * w + j];
        __syncthreads();
        for (int k = 0; k < 16; k++)
            total += left[y][k] * right[k][x];
        __syncthreads();
    }
    out[i * w + j] = total;
}

__device__ float warp_sum(float value)
{
    for (int step = 16; step > 0; step /= 2)
        value += __shfl_down_sync(0xffffffffu, value, step);
    return value;
}

KERNEL group_sums(IN x, OUT out, int n)
{
    __shared__ float partial[8];
    float total = warp_sum(x[X]);
    if (threadIdx.x % 32 == 0)
        partial[threadIdx.x / 32] = total;
    __syncthreads();
    if (threadIdx.x < 32) {
        total = warp_sum(threadIdx.x < 8 ? partial[threadIdx.x] : 0.0f);
        if (threadIdx.x == 0)
            out[blockIdx.x] = total;
    }
}
