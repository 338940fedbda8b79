package pull

import (
	"strconv"
	"strings"

	"github.com/downspout-go/downspout/topology"
)

const readerPrefix = "downspout:"

// readerName names a task to Redis. It lasts as long as the task's positions do, and moves with them.
func readerName(task *topology.Task) string {
	if task.Shared {
		return readerStem(task) + "worker-" + strconv.Itoa(task.Worker)
	}
	return readerStem(task) + task.StateID
}

func readerStem(task *topology.Task) string {
	return strings.ReplaceAll(readerPrefix+task.Topology+":"+task.Component+":", "/", "-")
}

// workerOf returns which of the task's fellow workers a reader is, or was before their number changed.
// However long one is silent, it is not dead: its checkpoint has counted some of the messages that it holds.
func workerOf(task *topology.Task, reader string) (worker int, is bool) {
	number, is := strings.CutPrefix(reader, readerStem(task)+"worker-")
	worker, err := strconv.Atoi(number)
	return worker, task.Shared && is && err == nil
}
