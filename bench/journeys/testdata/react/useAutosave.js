import { useEffect, useState } from "react";

export function useAutosave(orders, edits) { // fault timer: useAutosave
  const [saved, setSaved] = useState("");
  useEffect(() => {
    if (edits === 0) return undefined;
    const timer = setTimeout(() => {
      let size = 0;
      for (let i = 0; i < 30; i++) size += structuredClone(orders).length;
      setSaved(`Saved ${size}`);
    }, 300);
    return () => clearTimeout(timer);
  }, [orders, edits]);
  return saved;
}
