package admin

import (
	"cmp"
	"slices"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/health"
)

// A verdict is the process's health in the words that the dashboard shows. The page decides none of it.
type verdict struct {
	mood
	// Notices are the things to know, worst first.
	Notices []notice `json:"notices"`
}

// A mood is a short name for a condition, and how bad it is: good, warn, bad, or "" for neither.
type mood struct {
	Label string `json:"label"`
	Tone  string `json:"tone"`
}

type notice struct {
	mood
	Component string    `json:"component,omitempty"`
	Activity  string    `json:"activity,omitempty"`
	Cause     string    `json:"cause,omitempty"`
	Since     time.Time `json:"since,omitzero"`
	Advice    string    `json:"advice,omitempty"`
}

// appliedFor is how long a change of the config is announced.
const appliedFor = time.Minute

const privateCause = "The cause is private. It is in the log, and is shown here to whoever gives http.token."

func (s *status) judge(last *reload, trusted bool) verdict {
	var notices []notice
	components := append([]Component{{Condition: s.Condition}}, s.Components...)
	slices.SortStableFunc(components, func(a, b Component) int { return cmp.Compare(b.Condition.Status, a.Condition.Status) })
	for _, c := range components {
		if c.Condition.IsTrouble() {
			notices = append(notices, troubleNotice(c.Name, c.Role, c.Condition))
		}
	}
	overall := mood{"Running", "good"}
	switch {
	case len(notices) > 0:
		overall = notices[0].mood
	case s.StandingBy:
		overall = mood{Label: "Standing by"}
		notices = append(notices, notice{mood: overall,
			Advice: "Other copies have every worker, and this one takes over if one stops. To share the work, raise workers."})
	case !s.Running:
		overall = mood{"Starting", "warn"}
	case s.Refused:
		overall.Tone = "warn"
	}
	return verdict{overall, append(notices, last.notices(trusted)...)}
}

func troubleNotice(component, role string, c engine.Condition) notice {
	n := notice{Component: component, Activity: c.Activity, Cause: cmp.Or(c.Cause, privateCause), Since: c.Since}
	switch {
	case c.Status == health.Losing:
		n.mood = mood{"Losing messages", "bad"}
		n.Advice = "Messages are being lost now. Mend the cause; a restart will not help."
	case c.Status == health.Waiting && role == "sink":
		n.mood = mood{"Outage", "bad"}
		n.Advice = "Nothing is lost: its batches are kept and tried again. Mend the destination; there is no need to restart."
	case c.Status == health.Waiting:
		n.mood = mood{"Waiting", "bad"}
		n.Advice = "Nothing is lost: it tries again until it works. Mend the cause; there is no need to restart."
	case c.Status == health.Paused:
		n.mood = mood{"Paused", "warn"}
		n.Advice = "Nothing is lost while the source, or the spool, has room. It goes on by itself once the cause is gone."
	default:
		n.mood = mood{"Rejecting", "bad"}
		n.Advice = "Nothing is lost. See the dead letters, fix the config, and run downspout dlq replay."
	}
	return n
}

func (r *reload) notices(trusted bool) []notice {
	switch {
	case r == nil:
		return nil
	case r.refusal != nil:
		cause := privateCause
		if trusted {
			cause = r.refusal.Error()
		}
		return []notice{{mood: mood{"Config refused", "warn"}, Cause: cause, Since: r.at,
			Advice: "The old config goes on running. Fix the file before the next restart."}}
	case time.Since(r.at) < appliedFor:
		return []notice{{mood: mood{"Config applied", "good"}, Since: r.at}}
	default:
		return nil
	}
}
