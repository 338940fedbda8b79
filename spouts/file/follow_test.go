package file_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"
)

func TestFollowWaitsForTheFileAndForTheEndOfALine(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	run := f.follow("access.log")
	eventually(func() bool { return strings.Contains(run.Logs(), "waiting for one") })
	f.add("access.log", "\ufeffone\ntw")
	f.await("one\n")
	f.add("access.log", "o\nthr")
	f.await("one\ntwo\n")
	f.must(run.Stop())

	f.add("access.log", "ee\nfour")
	f.drain("access.log")
	f.expect("one\ntwo\nthree\n")

	f.rename("access.log", "access.log.1")
	f.age("access.log.1", 2*time.Minute)
	f.drain("access.log")
	f.expect("one\ntwo\nthree\nfour\n")
}

func TestFollowKeepsReadingAFileThatWasMovedAway(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.add("access.log", "one\n")
	f.follow("access.log")
	f.await("one\n")
	f.rename("access.log", "elsewhere")
	f.add("access.log", "new\n")
	f.await("one\nnew\n")
	f.add("elsewhere", "late\n")
	f.await("one\nnew\nlate\n")
}

func TestFollowNoticesATruncationThatWasOvergrown(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.add("access.log", numbered("a", 100))
	f.follow("access.log")
	f.await(numbered("a", 100))
	f.must(os.WriteFile(f.path("access.log"), []byte(numbered("b", 300)), 0o600))
	f.await(numbered("a", 100), numbered("b", 300))
}

func TestFollowThroughASlowCopyTruncate(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	a, b, c, d := numbered("a", 200), numbered("b", 10), numbered("c", 10), numbered("d", 10)
	f.add("access.log", a)
	run := f.follow("access.log")
	f.await(a)

	f.add("access.log.1", a[:len(a)/2+3])
	eventually(func() bool { return strings.Contains(run.Logs(), "repeats the start of another") })
	f.add("access.log.1", a[len(a)/2+3:]+b)
	f.add("access.log", b+c) // The copy misses c.
	f.await(a, b, c)
	f.must(os.Truncate(f.path("access.log"), 0))
	f.add("access.log", d)
	f.await(a, b, c, d)
	f.must(run.Stop())

	f.compress("access.log.1")
	f.drain("access.log")
	f.expect(a, b, c, d)
}

func TestFollowLeavesEarlierRotationsAlone(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.add("access.log.1", "history\n")
	f.age("access.log.1", time.Hour)
	f.add("access.log.bak", "not a rotation\n")
	f.add("access.log", "one\n")
	f.drain("access.log")

	f.add("access.log", "two\n")
	f.rename("access.log.1", "access.log.3")
	f.rename("access.log", "access.log.2")
	f.compress("access.log.2")
	f.add("access.log.1", "three\n")
	f.add("access.log", "four\n")
	f.drain("access.log")
	f.expect("one\ntwo\nthree\nfour\n")
}

func TestFollowGoesOnPastADamagedFile(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	whole := gzipped(numbered("a", 1000))
	f.add("a.gz", whole[:100])
	f.age("a.gz", time.Minute)
	f.add("b.log", "sound\n")
	run := f.follow("*")
	f.await("sound\n")
	contains(t, run.Logs(), "damaged or cut short")
	f.add("a.gz", whole[100:])
	f.await("sound\n", numbered("a", 1000))
}

func TestFollowThroughRandomRotationsAndCrashes(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 1))
			pattern := []string{"access.log", "access.log*"}[seed%2]
			f := newFolder(t)
			written := []string{"start\n"}
			f.add("access.log", written[0])
			f.drain(pattern)

			run := f.follow(pattern)
			for step := range 30 {
				written = append(written, numbered(fmt.Sprint("step ", step), 1+random.IntN([]int{3, 3000}[random.IntN(2)])))
				f.add("access.log", written[len(written)-1])
				down := random.IntN(4) == 0
				if down {
					run.Kill()
				} else if random.IntN(4) == 0 {
					f.await(written...)
				}
				rotated := fmt.Sprint("access.log-2026", step)
				switch random.IntN(5) {
				case 0:
					f.rename("access.log", rotated)
				case 1:
					f.copyTruncate("access.log", rotated)
				case 2:
					f.rename("access.log", rotated)
					f.compress(rotated)
				}
				if down {
					run = f.follow(pattern)
				}
				time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
			}
			f.await(written...)
			f.must(run.Stop())
			f.drain(pattern)
			f.expect(written...)
		})
	}
}
