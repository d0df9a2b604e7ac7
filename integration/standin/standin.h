/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0 */
/*
 * The body of every stand-in module. A module's own file includes this, then
 * says what it exports and uses. They have nothing of Lustre but its names.
 */
#include <linux/module.h>
#include <linux/string.h>

#include "version.h"

/* Its size follows the version, and so do the checksums of the exports. */
struct standin_call {
	char version[STANDIN_ABI];
};

#define STANDIN_EXPORT(name)					\
	int standin_##name(struct standin_call *call);		\
	int standin_##name(struct standin_call *call)		\
	{							\
		return call ? 0 : -EINVAL;			\
	}							\
	EXPORT_SYMBOL(standin_##name)

#define STANDIN_USE_SYMBOL(symbol) \
	static const void *const use_##symbol __used = &symbol

#define STANDIN_USE(name)					\
	int standin_##name(struct standin_call *call);		\
	STANDIN_USE_SYMBOL(standin_##name)

static int credits = 256;
module_param(credits, int, 0444);
MODULE_PARM_DESC(credits, "a number; the module refuses to start with one below zero");

static bool verbose;
module_param(verbose, bool, 0644);

static char *label = "";
module_param(label, charp, 0444);
MODULE_PARM_DESC(label, "any text");

static char *fail_in = "";
module_param(fail_in, charp, 0444);
MODULE_PARM_DESC(fail_in, "a version in which the module fails to start");

static char *panic_in = "";
module_param(panic_in, charp, 0444);
MODULE_PARM_DESC(panic_in, "a version in which the module panics as it starts");

static int __init standin_init(void)
{
	if (!strcmp(panic_in, STANDIN_VERSION))
		panic(KBUILD_MODNAME ": told to panic in version %s", panic_in);
	if (credits < 0)
		return -EINVAL;
	if (!strcmp(fail_in, STANDIN_VERSION)) {
		pr_err(KBUILD_MODNAME ": told to fail in version %s\n", fail_in);
		return -EIO;
	}
	return 0;
}

static void __exit standin_exit(void)
{
}

module_init(standin_init);
module_exit(standin_exit);
MODULE_DESCRIPTION("Stand-in for a module of Lustre");
MODULE_LICENSE("GPL and additional rights");
