// Exclusive playback: starting one player, or showing another panel, pauses the previous player.

let activePlayer = null;
addEventListener("hashchange", () => activePlayer?.pause());

/** `player` is any object with a `pause` method. */
export function setActivePlayer(player) {
  if (activePlayer !== player) activePlayer?.pause();
  activePlayer = player;
}

export function releasePlayer(player) {
  if (activePlayer === player) activePlayer = null;
}
