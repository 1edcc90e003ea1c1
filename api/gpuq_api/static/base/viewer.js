// Who is looking, and so what they are offered. The service decides what they may do.

import { get } from "./api.js";
import { Refresher } from "./live.js";

export const viewer = { isShared: false, user: null, isAdmin: false };

export function noteStatus(status) {
  Object.assign(viewer, { isShared: status.shared, user: status.user, isAdmin: !status.shared || status.admin });
}

// A change of the policy can make or unmake an admin.
new Refresher(30_000, async () => noteStatus(await get("v1/status")));
