// Who is looking, and so what they are offered. The service decides what they may do.

export const viewer = { isShared: false, user: null, isAdmin: false };

export function noteStatus(status) {
  Object.assign(viewer, { isShared: status.shared, user: status.user, isAdmin: !status.shared || status.admin });
}
