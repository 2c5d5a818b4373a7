/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A Thunderbolt service: advertises a key, and tells its user of each cable
 * whose other end does too. Sleep, shutdown, unplugging and the controller's
 * driver going away all come down to the four operations.
 */
#ifndef STRIX_LINK_SERVICE_H
#define STRIX_LINK_SERVICE_H

#include <linux/thunderbolt.h>

/*
 * Matches by the key alone. The core keeps a service's other numbers from its
 * first read of them, and that may have been a torn one.
 */
#define STRIX_SERVICE_ID(key) \
	{ .match_flags = TBSVC_MATCH_PROTOCOL_KEY, .protocol_key = key, .protocol_id = 1 }

/* For one cable these are serialized, by its device lock. */
struct strix_service_ops {
	int (*add)(struct tb_service *cable);		/* leaves it closed */
	void (*open)(struct tb_service *cable);
	void (*close)(struct tb_service *cable);	/* may be repeated */
	void (*remove)(struct tb_service *cable);
};

struct strix_service {
	/* The user sets the owner, the name, any groups, and an id table whose first key is used. */
	struct tb_service_driver driver;
	uuid_t uuid;
	u32 revision;
	const struct strix_service_ops *ops;

	struct tb_property_dir *directory;
};

int strix_services_start(void);
void strix_services_stop(void);
u32 strix_services_advertised(void);

int strix_service_register(struct strix_service *service);
void strix_service_unregister(struct strix_service *service);
int strix_service_each_device(struct strix_service *service, void *data,
			      int (*visit)(struct device *dev, void *data));

#endif
