// SPDX-License-Identifier: GPL-2.0
#include <linux/random.h>
#include <linux/unaligned.h>

#include "verbs/mr.h"

#define KEY_INDEX_SHIFT	8

/* Indices go round, so a stale key stays dead for as long as possible. */
int strix_key_publish(struct strix_verbs *dev, struct strix_key *key)
{
	u32 index;
	int err;

	err = xa_alloc_cyclic_bh(&dev->keys, &index, NULL, XA_LIMIT(1, U32_MAX >> KEY_INDEX_SHIFT),
				 &dev->next_key, GFP_KERNEL);
	if (err < 0)
		return err;
	key->value = index << KEY_INDEX_SHIFT | get_random_u8();
	/* The slot is reserved, so this cannot fail. */
	xa_store_bh(&dev->keys, index, key, GFP_KERNEL);
	return 0;
}

/* Under the peer's lock. */
void strix_key_withdraw(struct strix_verbs *dev, struct strix_key *key)
{
	xa_erase(&dev->keys, key->value >> KEY_INDEX_SHIFT);
}

/* By index alone: the caller decides whether the key must also match and be valid. */
struct strix_key *strix_key_find(struct strix_verbs *dev, struct ib_pd *pd, u32 value)
{
	struct strix_key *key = xa_load(&dev->keys, value >> KEY_INDEX_SHIFT);

	strix_peer_assert_locked(dev->peer);
	return key && key->pd == pd ? key : NULL;
}

bool strix_key_covers(const struct strix_key *key, u64 addr, u64 length)
{
	return addr >= key->iova && length <= key->length &&
	       addr - key->iova <= key->length - length;
}

static bool is_window(const struct strix_key *key)
{
	return key->kind == STRIX_KEY_WINDOW_1 || key->kind == STRIX_KEY_WINDOW_2;
}

void strix_key_unbind(struct strix_key *key)
{
	if (key->valid && is_window(key)) {
		key->mr->windows--;
		key->mr = NULL;
	}
	key->valid = false;
}

bool strix_key_invalidate(struct ib_qp *qp, u32 value, bool remote)
{
	struct strix_key *key = strix_key_find(to_verbs(qp->device), qp->pd, value);

	if (!key || (key->kind != STRIX_KEY_FAST && key->kind != STRIX_KEY_WINDOW_2))
		return false;
	/* Kernel clients invalidate what they may not have registered, and under its next key. */
	if (!remote && key->kind == STRIX_KEY_FAST) {
		key->valid = false;
		return true;
	}
	if (key->value != value || (remote && key->valid && !(key->access & STRIX_REMOTE_ACCESS)) ||
	    (remote && key->valid && key->kind == STRIX_KEY_WINDOW_2 && key->qpn != qp->qp_num))
		return false;
	strix_key_unbind(key);
	return true;
}

static bool grant(const struct strix_key *key, u32 value, u64 addr, u32 length, u32 access,
		  struct strix_span *span)
{
	if (!key || !key->valid || key->value != value || (key->access & access) != access ||
	    !strix_key_covers(key, addr, length))
		return false;
	*span = (struct strix_span){
		.mr = key->mr,
		.offset = key->offset + (addr - key->iova),
		.length = length,
	};
	return true;
}

void strix_cursor_flat(struct strix_cursor *cursor, const void *data, u32 length)
{
	cursor->spans[0] = (struct strix_span){ .offset = (uintptr_t)data, .length = length };
	cursor->index = 0;
	cursor->left = length;
}

/*
 * Points the cursor at @length bytes of an SGE list, from @offset. Only those
 * bytes are checked, as on an adapter: programs post receives that reach past
 * their MR and rely on the message being shorter. The DMA key is out of a
 * program's reach because it belongs to a kernel client's PD.
 */
bool strix_cursor_local(struct strix_cursor *cursor, struct ib_pd *pd,
			const struct strix_abi_sge *sge, u32 num_sge, u32 offset, u32 length,
			bool write)
{
	struct strix_span *span = cursor->spans;

	cursor->index = 0;
	cursor->left = length;
	for (const struct strix_abi_sge *end = sge + num_sge; length && sge != end; sge++) {
		const struct strix_key *key;

		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		key = strix_key_find(to_verbs(pd->device), pd, sge->lkey);
		if (!grant(key, sge->lkey, sge->addr + offset, min(sge->length - offset, length),
			   write ? IB_ACCESS_LOCAL_WRITE : 0, span) || is_window(key))
			return false;
		length -= span->length;
		offset = 0;
		span++;
	}
	return !length;
}

/* An empty range needs no key. @access has a remote bit, which the DMA key never does. */
bool strix_cursor_remote(struct strix_cursor *cursor, struct ib_qp *qp, u32 rkey, u64 addr,
			 u32 length, u32 access)
{
	const struct strix_key *key;

	cursor->index = 0;
	cursor->left = length;
	if (!length)
		return true;
	key = strix_key_find(to_verbs(qp->device), qp->pd, rkey);
	return grant(key, rkey, addr, length, access, cursor->spans) &&
	       (key->kind != STRIX_KEY_WINDOW_2 || key->qpn == qp->qp_num);
}

/* The next piece, of at most @max bytes. Something must be left. */
struct strix_piece strix_cursor_peek(const struct strix_cursor *cursor, u32 max)
{
	const struct strix_span *span = &cursor->spans[cursor->index];
	struct strix_piece piece = { .length = min3(span->length, cursor->left, max) };
	u32 in_page = offset_in_page(span->offset);

	if (!span->mr) {
		piece.data = ib_virt_dma_to_ptr(span->offset);
		return piece;
	}
	piece.index = span->offset >> PAGE_SHIFT;
	piece.data = span->mr->region.pages[piece.index] + in_page;
	piece.length = min_t(u32, piece.length, PAGE_SIZE - in_page);
	if (span->mr->lendable)
		piece.region = &span->mr->region;
	return piece;
}

/* Stays within the current span, as a piece does. */
void strix_cursor_skip(struct strix_cursor *cursor, u32 length)
{
	struct strix_span *span = &cursor->spans[cursor->index];

	span->offset += length;
	span->length -= length;
	cursor->left -= length;
	if (!span->length)
		cursor->index++;
}

void strix_cursor_read(struct strix_cursor *cursor, void *to, u32 length)
{
	while (length) {
		struct strix_piece piece = strix_cursor_peek(cursor, length);

		memcpy(to, piece.data, piece.length);
		strix_cursor_skip(cursor, piece.length);
		to += piece.length;
		length -= piece.length;
	}
}

/*
 * Programs poll the last byte of a message, or a field near its end, and then
 * trust all before it. memcpy() stores in any order, so the end goes one store
 * at a time.
 */
#define ORDERED_TAIL	64U

static void copy_in_order(u8 *to, const u8 *from, u32 length)
{
	while (length) {
		u32 step = IS_ALIGNED((uintptr_t)to, sizeof(u64)) && length >= sizeof(u64) ?
			   sizeof(u64) : 1;

		/* Each store after all that came before it. */
		smp_wmb();
		if (step == 1)
			WRITE_ONCE(*to, *from);
		else
			WRITE_ONCE(*(u64 *)to, get_unaligned((const u64 *)from));
		to += step;
		from += step;
		length -= step;
	}
}

/* Writes all of @from, which the cursor has room for. The message has @rest bytes more. */
void strix_cursor_write(struct strix_cursor *cursor, struct strix_reader *from, u32 rest)
{
	u32 tail = ORDERED_TAIL - min(rest, ORDERED_TAIL);

	while (from->left) {
		bool ordered = from->left <= tail;
		struct strix_piece piece =
			strix_cursor_peek(cursor, ordered ? from->left : from->left - tail);
		const void *data = strix_reader_take(from, &piece.length);

		if (ordered)
			copy_in_order(piece.data, data, piece.length);
		else
			memcpy(piece.data, data, piece.length);
		strix_cursor_skip(cursor, piece.length);
	}
}
