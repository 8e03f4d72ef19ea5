/** Answers each question once, which keeps the checker linear. A question that depends on itself gets `circular`. */
export function memo<K, V>(answer: (key: K) => V, circular: V): (key: K) => V {
  const known = new Map<K, V>();
  return (key) => {
    if (!known.has(key)) known.set(key, circular).set(key, answer(key));
    return known.get(key) as V;
  };
}
