/* A source of users for the C library, as a directory server's client is. It is down while its file is missing. */
#define _GNU_SOURCE
#include <errno.h>
#include <nss.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

static enum nss_status find(const char *name, uid_t uid, struct passwd *user, char *buffer, size_t size, int *error) {
    FILE *file = fopen("/etc/directory-users", "re");
    if (!file) {
        *error = EAGAIN;
        return NSS_STATUS_UNAVAIL;
    }
    struct passwd *next;
    enum nss_status status = NSS_STATUS_NOTFOUND;
    while (status != NSS_STATUS_SUCCESS && fgetpwent_r(file, user, buffer, size, &next) == 0)
        if (name ? strcmp(name, user->pw_name) == 0 : uid == user->pw_uid) status = NSS_STATUS_SUCCESS;
    fclose(file);
    return status;
}

enum nss_status _nss_lab_getpwnam_r(const char *name, struct passwd *user, char *buffer, size_t size, int *error) {
    return find(name, 0, user, buffer, size, error);
}

enum nss_status _nss_lab_getpwuid_r(uid_t uid, struct passwd *user, char *buffer, size_t size, int *error) {
    return find(NULL, uid, user, buffer, size, error);
}
