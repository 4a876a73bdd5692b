#include "md/kernel_nbd.h"

#include <errno.h>
#include <linux/genetlink.h>
#include <linux/nbd-netlink.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "md/record.h"

enum {
    DRIVER_TIMEOUT_SECONDS = 30, /* its default */
    /* The largest message is the family's description, of some hundred bytes. */
    MAX_ATTRIBUTE_BYTES = 4096,
};

struct message {
    struct nlmsghdr header;
    struct genlmsghdr generic;
    char attributes[MAX_ATTRIBUTE_BYTES];
};

static struct message start_message(uint16_t family, uint8_t command)
{
    return (struct message){
        .header = {.nlmsg_len = NLMSG_LENGTH(GENL_HDRLEN),
                   .nlmsg_type = family,
                   .nlmsg_flags = NLM_F_REQUEST},
        .generic = {.cmd = command, .version = 1},
    };
}

/* A nest is an attribute whose data is the `length` bytes of the attributes that are put after it. */
static void put_header(struct message *message, uint16_t type, size_t length)
{
    const struct nlattr attribute = {.nla_len = (uint16_t)(sizeof attribute + length), .nla_type = type};
    memcpy((char *)message + message->header.nlmsg_len, &attribute, sizeof attribute);
    message->header.nlmsg_len += (uint32_t)sizeof attribute;
}

static void put(struct message *message, uint16_t type, const void *data, size_t length)
{
    put_header(message, type, length);
    memcpy((char *)message + message->header.nlmsg_len, data, length);
    message->header.nlmsg_len += NLMSG_ALIGN((uint32_t)length);
}

/* Copies an attribute of the reply. */
static int get(const struct message *reply, uint16_t type, void *data, size_t length)
{
    struct nlattr attribute;
    for (size_t at = NLMSG_LENGTH(GENL_HDRLEN); at + sizeof attribute + length <= reply->header.nlmsg_len;
         at += NLMSG_ALIGN((size_t)attribute.nla_len)) {
        memcpy(&attribute, (const char *)reply + at, sizeof attribute);
        if (attribute.nla_len < sizeof attribute)
            break;
        if (attribute.nla_type == type) {
            memcpy(data, (const char *)reply + at + sizeof attribute, length);
            return 0;
        }
    }
    return -EPROTO;
}

/* Sends the message, and replaces it with the first answer: a reply, an error or an acknowledgement. */
static int exchange(struct message *message)
{
    int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_GENERIC);
    if (kernel < 0)
        return -errno;
    message->header.nlmsg_flags |= NLM_F_ACK;
    ssize_t length = send(kernel, message, message->header.nlmsg_len, 0);
    if (length >= 0)
        length = recv(kernel, message, sizeof *message, 0);
    int error = length < 0 ? -errno : 0;
    close(kernel);
    if (error || length < (ssize_t)NLMSG_LENGTH(GENL_HDRLEN) || message->header.nlmsg_len > length)
        return error ? error : -EPROTO;
    if (message->header.nlmsg_type == NLMSG_ERROR)
        memcpy(&error, &message->generic, sizeof error);
    return error;
}

/* Asking for the family loads the module, where there is one. */
static int find_family(uint16_t *family)
{
    struct message message = start_message(GENL_ID_CTRL, CTRL_CMD_GETFAMILY);
    put(&message, CTRL_ATTR_FAMILY_NAME, NBD_GENL_FAMILY_NAME, sizeof NBD_GENL_FAMILY_NAME);
    if (exchange(&message) != 0)
        return -ENODEV;
    return get(&message, CTRL_ATTR_FAMILY_ID, family, sizeof *family);
}

/*
 * A timeout ends the device for good, and a store may stall for any time. The driver does without one only
 * for a device with a single connection.
 */
static int configure(uint16_t family, const struct client *client, const char *token)
{
    const uint64_t block = SECTOR;
    const uint64_t size = client->size - client->size % SECTOR;
    const uint64_t flags = client->flags;
    const uint64_t no_timeout = 0;
    const uint32_t fd = (uint32_t)client->socket;
    const size_t fd_bytes = sizeof(struct nlattr) + sizeof fd;

    struct message message = start_message(family, NBD_CMD_CONNECT);
    put(&message, NBD_ATTR_SIZE_BYTES, &size, sizeof size);
    put(&message, NBD_ATTR_BLOCK_SIZE_BYTES, &block, sizeof block);
    put(&message, NBD_ATTR_SERVER_FLAGS, &flags, sizeof flags);
    put(&message, NBD_ATTR_TIMEOUT, &no_timeout, sizeof no_timeout);
    put(&message, NBD_ATTR_BACKEND_IDENTIFIER, token, strlen(token) + 1);
    put_header(&message, NBD_ATTR_SOCKETS | NLA_F_NESTED, sizeof(struct nlattr) + fd_bytes);
    put_header(&message, NBD_SOCK_ITEM | NLA_F_NESTED, fd_bytes);
    put(&message, NBD_SOCK_FD, &fd, sizeof fd);
    uint32_t number = 0;
    int error = exchange(&message);
    if (!error)
        error = get(&message, NBD_ATTR_INDEX, &number, sizeof number);
    return error ? error : (int)number;
}

int kernel_nbd_connect(const struct client *client, const char *token)
{
    uint16_t family = 0;
    int error = find_family(&family);
    return error ? error : configure(family, client, token);
}

int kernel_nbd_limit_waits(unsigned number, const char *token)
{
    uint16_t family = 0;
    int error = find_family(&family);
    if (error)
        return error;
    const uint32_t index = number;
    const uint64_t timeout = DRIVER_TIMEOUT_SECONDS;
    struct message message = start_message(family, NBD_CMD_RECONFIGURE);
    put(&message, NBD_ATTR_INDEX, &index, sizeof index);
    put(&message, NBD_ATTR_BACKEND_IDENTIFIER, token, strlen(token) + 1);
    put(&message, NBD_ATTR_TIMEOUT, &timeout, sizeof timeout);
    return exchange(&message);
}

int kernel_nbd_disconnect(unsigned number)
{
    uint16_t family = 0;
    int error = find_family(&family);
    if (error)
        return error;
    const uint32_t index = number;
    struct message message = start_message(family, NBD_CMD_DISCONNECT);
    put(&message, NBD_ATTR_INDEX, &index, sizeof index);
    return exchange(&message);
}
