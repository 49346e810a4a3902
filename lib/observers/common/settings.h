/* SPDX-License-Identifier: MIT */
/* The tools' settings: from the environment, or else from a launcher among our ancestors. */
#ifndef VOB_SETTINGS_H
#define VOB_SETTINGS_H

/* A variable that is set and not empty, or NULL. The first call must be from a constructor. */
const char *vob_setting(const char *name);

/* As open(), for a file that a setting names. A launcher opens what this process cannot. */
int vob_open_setting(const char *path, int flags);

#endif
