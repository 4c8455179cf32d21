package artifact

// Holding is an artifact as a full store weighs it.
type Holding struct {
	ID, Owner string
	Bytes     int64
}

// Evict chooses the artifacts that must go for the rest to fit in room: each time the oldest of the owner who
// holds most. The one with the id spare counts for its owner, and stays.
func Evict(oldestFirst []Holding, room int64, spare string) (evicted []Holding) {
	var used int64
	held, queues := map[string]int64{}, map[string][]int{} // by owner; a queue is of places in oldestFirst
	for i, h := range oldestFirst {
		used += h.Bytes
		held[h.Owner] += h.Bytes
		if h.ID != spare {
			queues[h.Owner] = append(queues[h.Owner], i)
		}
	}
	for used > room && len(queues) > 0 {
		next, most := 0, int64(-1)
		for owner, queue := range queues {
			if held[owner] > most || held[owner] == most && queue[0] < next {
				next, most = queue[0], held[owner]
			}
		}
		h := oldestFirst[next]
		if queues[h.Owner] = queues[h.Owner][1:]; len(queues[h.Owner]) == 0 {
			delete(queues, h.Owner)
		}
		held[h.Owner] -= h.Bytes
		used -= h.Bytes
		evicted = append(evicted, h)
	}
	return evicted
}
