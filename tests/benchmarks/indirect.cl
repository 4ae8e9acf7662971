// The workloads with indices from data that wider.cl lacks, in its style and with its macros.

kernel void sparse_slices(IN(int) starts, IN(int) columns, IN(float) entries, IN(float) x, OUT(float) out, int n)
{
    sparse_product(starts, columns, entries, x, out, n);
}

kernel void sparse_while(IN(int) starts, IN(int) columns, IN(float) entries, IN(float) x, OUT(float) out, int n)
{
    sparse_product(starts, columns, entries, x, out, n);
}

kernel void sparse_in_place(IN(int) starts, IN(int) columns, IN(float) entries, IN(float) x, OUT(float) out, int n)
{
    ITEM;
    out[i] = 0.0f;
    for (int k = starts[i]; k < starts[i + 1]; k++)
        out[i] += entries[k] * x[columns[k]];
}

kernel void sparse_by_fours(IN(int) starts, IN(int) columns, IN(float) entries, IN(float) x, OUT(float) out, int h, int w)
{
    CELL;
    float total = 0.0f;
    for (int k = starts[i] + j; k < starts[i + 1]; k += 4)
        total += entries[k] * x[columns[k]];
    out[i * w + j] = total;
}

kernel void segment_sums(IN(int) starts, IN(int) values, OUT(int) out, int n)
{
    ITEM;
    int total = 0;
    for (int k = starts[i]; k < starts[i + 1]; k++)
        total += values[k];
    out[i] = total;
}

kernel void scale_segments(IN(int) starts, IN(float) factors, IN(float) values, OUT(float) out, int n)
{
    ITEM;
    for (int k = starts[i]; k < starts[i + 1]; k++)
        out[k] = values[k] * factors[i];
}

kernel void neighbour_energy(IN(int) counts, IN(int) neighbours, IN(float) points, OUT(float) out, int n, int n2, int w)
{
    ITEM;
    float energy = 0.0f;
    for (int k = 0; k < counts[i]; k++) {
        int j = neighbours[i * w + k];
        float dx = points[3 * i] - points[3 * j], dy = points[3 * i + 1] - points[3 * j + 1];
        float dz = points[3 * i + 2] - points[3 * j + 2];
        energy += 1.0f / (dx * dx + dy * dy + dz * dz + 0.01f);
    }
    out[i] = energy;
}

kernel void embedding_bags(IN(int) starts, IN(int) words, IN(float) table, OUT(float) out, int h, int w)
{
    CELL;
    float total = 0.0f;
    for (int k = starts[i]; k < starts[i + 1]; k++)
        total += table[words[k] * w + j];
    out[i * w + j] = total;
}

kernel void back_projection(
    IN(float) cosines, IN(float) sines, IN(float) sinogram, OUT(float) out, int h, int w, int angles, int angles2, int bins)
{
    CELL;
    float y = i - h / 2, x = j - w / 2, total = 0.0f;
    for (int angle = 0; angle < angles; angle++) {
        float place = x * cosines[angle] + y * sines[angle] + bins / 2;
        int k = (int)place, at = angle * bins + k;
        total += sinogram[at] + (place - k) * (sinogram[at + 1] - sinogram[at]);
    }
    out[i * w + j] = total;
}

kernel void guarded_projection(
    IN(float) cosines, IN(float) sines, IN(float) sinogram, OUT(float) out, int h, int w, int angles, int angles2, int bins)
{
    CELL;
    float y = i - h / 2, x = j - w / 2, total = 0.0f;
    for (int angle = 0; angle < angles; angle++) {
        int k = (int)(x * cosines[angle] + y * sines[angle] + bins / 2);
        if (k >= 0 && k < bins)
            total += sinogram[angle * bins + k];
    }
    out[i * w + j] = total;
}

kernel void interpolate_rows(IN(float) table, IN(float) x, OUT(float) out, int n, int count, int w)
{
    ITEM;
    float total = 0.0f;
    for (int column = 0; column < w; column++) {
        float place = x[i * w + column] * (count - 1);
        int k = clamp((int)place, 0, count - 2);
        total += table[k] + (place - k) * (table[k + 1] - table[k]);
    }
    out[i] = total;
}

kernel void march_rays(IN(float) density, int steps, OUT(float) out, int h, int w, int side)
{
    CELL;
    float z = 0.0f, y = i * 0.2f, x = j * 0.2f, light = 1.0f;
    for (int pass = 0; pass < steps; pass++) {
        light *= 1.0f - density[((int)z * side + (int)y) * side + (int)x];
        if (light < 0.5f)
            break;
        z += 0.5f, y += 0.0625f, x += 0.03125f;
    }
    out[i * w + j] = light;
}

kernel void sample_image(IN(float) image, IN(float) ys, IN(float) xs, OUT(float) out, int n, int w)
{
    ITEM;
    int row = floor(ys[i]), column = floor(xs[i]), at = row * w + column;
    float down = ys[i] - row, across = xs[i] - column;
    float upper = image[at] * (1.0f - across) + image[at + 1] * across;
    float lower = image[at + w] * (1.0f - across) + image[at + w + 1] * across;
    out[i] = upper * (1.0f - down) + lower * down;
}

kernel void find_roots(IN(int) parents, OUT(int) out, int n)
{
    ITEM;
    int node = i;
    while (parents[node] != node)
        node = parents[node];
    out[i] = node;
}
