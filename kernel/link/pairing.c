// SPDX-License-Identifier: GPL-2.0
#include <linux/spinlock.h>
#include <linux/sysfs.h>
#include <linux/unaligned.h>

#include "link/pairing.h"

#define MAX_PAIRED	64

struct paired_host {
	u8 id[STRIX_HOST_ID_SIZE];
	siphash_key_t secret;
};

static DEFINE_SPINLOCK(pairing_lock);
static struct paired_host hosts[MAX_PAIRED];
static u32 host_count;
static u8 public_key[STRIX_PUBLIC_KEY_SIZE];

/* Returns @host_count if it is not there. */
static u32 index_of(const u8 *id)
{
	u32 i = 0;

	lockdep_assert_held(&pairing_lock);
	while (i < host_count && memcmp(hosts[i].id, id, STRIX_HOST_ID_SIZE))
		i++;
	return i;
}

int strix_pairing_add(const u8 *id, const u8 *secret)
{
	u32 i;

	guard(spinlock_bh)(&pairing_lock);
	i = index_of(id);
	if (i == MAX_PAIRED)
		return -ENOSPC;
	host_count = max(host_count, i + 1);
	memcpy(hosts[i].id, id, STRIX_HOST_ID_SIZE);
	hosts[i].secret.key[0] = get_unaligned_le64(secret);
	hosts[i].secret.key[1] = get_unaligned_le64(secret + sizeof(u64));
	return 0;
}

void strix_pairing_forget(const u8 *id)
{
	u32 i;

	guard(spinlock_bh)(&pairing_lock);
	i = index_of(id);
	if (i == host_count)
		return;
	hosts[i] = hosts[--host_count];
	memzero_explicit(&hosts[host_count], sizeof(*hosts));
}

void strix_pairing_clear(void)
{
	guard(spinlock_bh)(&pairing_lock);
	memzero_explicit(hosts, sizeof(hosts));
	host_count = 0;
}

/* Returns false if that host is not paired. */
bool strix_pairing_secret(const u8 *id, siphash_key_t *secret)
{
	u32 i;

	guard(spinlock_bh)(&pairing_lock);
	i = index_of(id);
	if (i < host_count)
		*secret = hosts[i].secret;
	return i < host_count;
}

ssize_t strix_pairing_show_hosts(char *buf)
{
	ssize_t length = 0;

	guard(spinlock_bh)(&pairing_lock);
	for (u32 i = 0; i < host_count; i++)
		length += sysfs_emit_at(buf, length, "%*phN\n", STRIX_HOST_ID_SIZE, hosts[i].id);
	return length;
}

void strix_pairing_set_public_key(const u8 *key)
{
	guard(spinlock_bh)(&pairing_lock);
	memcpy(public_key, key, STRIX_PUBLIC_KEY_SIZE);
}

void strix_pairing_get_public_key(u8 *key)
{
	guard(spinlock_bh)(&pairing_lock);
	memcpy(key, public_key, STRIX_PUBLIC_KEY_SIZE);
}
