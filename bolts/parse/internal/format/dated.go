package format

// A dateAndTime is the slots of the keys date and time. Some logs, such as CloudFront's in JSON, have only the time of
// day in the second.
type dateAndTime struct{ date, time int }

// apart reports whether the line has a date beside a time of day.
func (d *dateAndTime) apart(r *Record) bool {
	if d == nil || r.spans[d.date].kind != Text {
		return false
	}
	clock, _ := r.own(d.time)
	return isClock(clock)
}

// join puts the date before the time of day.
func (d *dateAndTime) join(r *Record) {
	date, _ := r.own(d.date)
	clock, _ := r.own(d.time)
	r.spans[d.date].taken = true
	r.spans[d.time] = r.made(append(append(append(r.room(), date...), ' '), clock...))
}
