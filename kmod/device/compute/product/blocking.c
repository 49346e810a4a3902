// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Cutting a product into tiles and slices.
 *
 * A block of the right factor stays in the second-level cache while the rows of a tile go by. It
 * is deep rather than wide, since the output is revisited once for each block of depth.
 */
#include "../function.h"
#include "product.h"

#define BLOCK_BYTES (192 << 10)
#define BLOCK_DEPTH 768
#define TILE_ROWS 1536

/* What a row costs however short it is. */
#define ROW_COST 600

/* With no more rows than this, copying the right factor costs more than it saves. */
#define FEW_ROWS 12
/* A right factor that is read where it lies streams this many lines at once, unless it is small. */
#define STREAMS 16
#define SMALL_BYTES (32 << 10)

/* Less work than this is not worth another engine's attention. */
#define SHARE_COST 300000
#define TILES_PER_ENGINE 4

s64 vdev_multiply_cost(u32 domain, enum vaccel_isa isa)
{
	s64 cost = isa == VACCEL_ISA_AVX2 || isa == VACCEL_ISA_AVX512 ? 1 : 4;

	if (domain == VACCEL_TYPE_F32)
		return cost;
	return domain == VACCEL_TYPE_F64 ? 5 * cost : 24;
}

/* What it costs to bring one element of @matrix into @domain. */
s64 vdev_read_cost(const struct vdev_matrix *matrix, u32 domain)
{
	s64 size = vdev_size_of(matrix->type);
	bool dense = matrix->form == VDEV_PACKED || matrix->column == size || matrix->row == size ||
		     (!matrix->column && !matrix->row);

	if (!matrix->type)
		return 0;
	if (matrix->form == VDEV_PLANES)
		return matrix->type == domain ? VDEV_SCALAR_COST / 2 : VDEV_SCALAR_COST;
	if (!dense)
		return 2 * VDEV_SCALAR_COST;
	if (matrix->type == domain)
		return VDEV_STREAM_COST * size / sizeof(float);
	if (domain == VACCEL_TYPE_F32 && vdev_is_float(matrix->type))
		return VDEV_STREAM_COST;
	return VDEV_SCALAR_COST;
}

/* The same, or the reverse, for a matrix that is taken one row at a time. */
s64 vdev_row_cost(const struct vdev_matrix *matrix, u32 domain)
{
	if (matrix->column && matrix->column != vdev_size_of(matrix->type))
		return 2 * VDEV_SCALAR_COST;
	return vdev_read_cost(matrix, domain);
}

bool vdev_has_dense_rows(const struct vdev_matrix *matrix, u32 type, s64 columns)
{
	return matrix->form == VDEV_STRIDED && matrix->type == type &&
	       (matrix->column == vdev_size_of(type) || columns == 1);
}

/* What one element of the output costs besides its sum. */
s64 vdev_output_cost(const struct vdev_product *product)
{
	s64 cost = 10LL * vdev_unary_cost(product->activation.fn, product->domain);

	for (unsigned int i = 0; i < VDEV_MATRICES; i++) {
		const struct vdev_matrix *matrix = &product->matrices[i];

		if (i == VDEV_LEFT || i == VDEV_RIGHT || !matrix->type)
			continue;
		if (i == VDEV_BIAS && product->domain == VACCEL_TYPE_F32 &&
		    (!matrix->row || !matrix->column))
			continue;
		cost += vdev_row_cost(matrix, product->domain);
	}
	return cost;
}

/* Compute the output's transpose instead. */
void vdev_transpose_product(struct vdev_product *product)
{
	struct vdev_matrix *matrices = product->matrices;

	swap(matrices[VDEV_LEFT], matrices[VDEV_RIGHT]);
	swap(matrices[VDEV_Y].row, matrices[VDEV_Y].column);
	swap(matrices[VDEV_BIAS].row, matrices[VDEV_BIAS].column);
	swap(matrices[VDEV_RESIDUAL].row, matrices[VDEV_RESIDUAL].column);
	swap(product->rows.total, product->columns.total);
}

static s64 times(s64 a, s64 b)
{
	s64 result;

	return check_mul_overflow(a, b, &result) ? S64_MAX : result;
}

/* Cut @split further, to at least @least parts and a multiple of @engines if it is long enough. */
static void refine(struct vdev_split *split, s64 least, s64 engines)
{
	s64 parts = max(split->parts, least);

	split->parts = min(roundup(parts, engines), DIV_ROUND_UP(split->total, split->unit));
}

/*
 * Cut the tiles further for @engines, given the @cost of one output, and count them. Engines take
 * runs of tiles, so each gets columns of its own if @rows_first, and else rows.
 */
void vdev_share_product(struct vdev_work *work, s64 cost, unsigned int engines)
{
	struct vdev_product *product = VDEV_AS(struct vdev_product, work->plan);
	struct vdev_split *rows = &product->rows, *columns = &product->columns;
	s64 batches = product->batch.count;
	s64 total = times(batches * rows->total * columns->total, cost);
	s64 sharers = min_t(s64, engines, total / SHARE_COST);

	if (sharers > 1 && batches < sharers * TILES_PER_ENGINE) {
		s64 each = clamp_t(s64, total / sharers / VDEV_BUDGET, 1, TILES_PER_ENGINE);

		if (product->rows_first) {
			refine(columns, 1, sharers);
			if (batches * columns->parts < sharers)
				refine(rows, 1, DIV_ROUND_UP(sharers, columns->parts));
		} else {
			refine(rows, DIV_ROUND_UP(sharers * each, batches * columns->parts),
			       sharers);
		}
	}
	work->tiles = batches * rows->parts * columns->parts;
}

/* Whether the right factor is contiguous in depth, and can be widened a vector at a time. */
static bool suits_dots(const struct vdev_product *product)
{
	const struct vdev_matrix *right = &product->matrices[VDEV_RIGHT];
	s64 group = product->quantization.group;

	return right->column == vdev_size_of(right->type) &&
	       (group ? group % VDEV_QUANTUM == 0 : vdev_is_float(right->type));
}

/* What it costs to bring one element of the right factor into the domain. */
static s64 right_cost(const struct vdev_product *product)
{
	if (!product->quantization.group)
		return vdev_read_cost(&product->matrices[VDEV_RIGHT], product->domain);
	if (!suits_dots(product))
		return 3 * VDEV_SCALAR_COST;
	return product->quantization.int4 && product->rows.total == 1 ? VDEV_STREAM_COST / 4 :
									VDEV_STREAM_COST;
}

static enum vdev_method choose_method(const struct vdev_product *product)
{
	const struct vdev_matrix *right = &product->matrices[VDEV_RIGHT];
	s64 rows = product->rows.total, depth = product->depth.total;

	if (product->domain != VACCEL_TYPE_F32 || right->form != VDEV_STRIDED)
		return VDEV_BY_PANELS;
	if (suits_dots(product) && rows <= FEW_ROWS && depth >= 2 * VDEV_PANEL)
		return VDEV_BY_DOTS;
	if (right->type != VACCEL_TYPE_F32 || right->row != sizeof(float))
		return VDEV_BY_PANELS;
	if (times(depth, right->column < 0 ? -right->column : right->column) <= SMALL_BYTES)
		return VDEV_BY_ROWS;
	if (rows <= FEW_ROWS && product->sums == VDEV_SUMS_IN_Y)
		return VDEV_BY_ROWS;
	return VDEV_BY_PANELS;
}

/* Choose the depth of a block of @block elements, and where the sums wait for the next. */
static void cut_depth(struct vdev_product *product, s64 block)
{
	const struct vdev_matrix *right = &product->matrices[VDEV_RIGHT];
	s64 depth = product->depth.total, deepest = block / VDEV_PANEL, most;

	if (product->sums == VDEV_SUMS_IN_SCRATCH) {
		most = deepest * 3 / 2;
		if (depth > most) {
			product->sums = VDEV_SUMS_IN_LANE;
			most = deepest;
		}
	} else if (product->method == VDEV_BY_DOTS) {
		most = deepest;
	} else if (product->method == VDEV_BY_ROWS) {
		most = min(max(SMALL_BYTES / max_t(s64, right->column, 1), (s64)STREAMS), deepest);
	} else {
		most = min_t(s64, deepest, right->form == VDEV_PACKED ? BLOCK_DEPTH : 384);
	}
	if (product->quantization.group)
		product->depth = vdev_split(depth, VDEV_QUANTUM, most);
	else
		product->depth = vdev_split(depth, most < depth ? 4 : 1, most);
}

/* Finish a plan that has its matrices, its epilogue, and the totals of its splits. */
void vdev_plan_product(struct vdev_work *work, unsigned int engines)
{
	struct vdev_product *product = VDEV_AS(struct vdev_product, work->plan);
	const struct vdev_matrix *matrices = product->matrices;
	s64 rows = product->rows.total, columns = product->columns.total;
	s64 multiply = vdev_multiply_cost(product->domain, work->isa);
	s64 left = vdev_read_cost(&matrices[VDEV_LEFT], product->domain);
	s64 right = right_cost(product);
	s64 output = vdev_output_cost(product);
	s64 block, depth, widest, panels, row_cost;

	/* Reading a block and taking one strip through it must fit in a slice. */
	block = min_t(s64, BLOCK_BYTES / vdev_size_of(product->domain),
		      VDEV_BUDGET / (right + VDEV_STRIP * multiply + left / 2));
	if (!vdev_has_dense_rows(&matrices[VDEV_Y], product->domain, columns))
		product->sums = VDEV_SUMS_IN_SCRATCH;
	product->method = choose_method(product);
	cut_depth(product, block);
	depth = max_t(s64, vdev_largest(&product->depth), 1);

	/* Dot products read the block once, where it lies, so no cache need hold it. */
	if (product->method == VDEV_BY_DOTS && rows <= VDEV_STRIP)
		block = VDEV_BUDGET / (right + rows * multiply);

	if (product->sums == VDEV_SUMS_IN_LANE) {
		product->rows = vdev_split(rows, VDEV_STRIP, VDEV_STRIP);
		widest = VDEV_PANEL * sizeof(u64) / vdev_size_of(product->domain);
	} else {
		product->rows = vdev_split(rows, VDEV_STRIP, TILE_ROWS);
		widest = min_t(s64, VDEV_MAX_COLUMNS, VDEV_BUDGET / 2 / VDEV_STRIP / output);
	}
	widest = min(block / depth, widest);
	/* A thin strip has too few sums in a lone panel to hide their latency. */
	panels = rows <= VDEV_THIN_STRIP && widest >= 4 * VDEV_PANEL ? 2 : 1;
	product->columns = vdev_split(columns, panels * VDEV_PANEL, widest);
	/* Engines that part the columns each read all the rows, and the other way round. */
	product->rows_first = times(rows, product->depth.total + columns) <
			      times(product->depth.total, columns);
	vdev_share_product(work, times(product->depth.total + output, multiply + right / rows),
			   engines);

	widest = round_up(vdev_largest(&product->columns), VDEV_PANEL);
	row_cost = widest * (depth * multiply + output) + depth * left + ROW_COST;
	/* At worst, each tap of each patch is looked for on its own. */
	if (matrices[VDEV_LEFT].form == VDEV_PATCHES && product->geometry.channels)
		row_cost += DIV_ROUND_UP(depth, product->geometry.channels) * 2 * VDEV_SCALAR_COST;
	product->slice_rows = VDEV_BUDGET / row_cost;
}
