package request

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// slowAnswers answers each message twice at once, after the time that the message says.
type slowAnswers struct {
	actor.Process
	system  *actor.ActorSystem
	answer  *pb.Answer
	sending sync.WaitGroup
}

func (s *slowAnswers) SendUserMessage(_ *actor.PID, message any) {
	_, delay, sender := actor.UnwrapEnvelope(message)
	for range 2 {
		s.sending.Go(func() {
			time.Sleep(delay.(time.Duration))
			s.system.Root.Send(actor.NewPID(sender.Address, sender.Id), s.answer)
		})
	}
}

func TestAnAnswerThatMeetsItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
		s, clock := &slowAnswers{system: system, answer: &pb.Answer{}}, scheduler.NewReal()
		pid, _ := system.ProcessRegistry.Add(s, "slow")
		for i := range 300 {
			late := time.Duration(i%3 - 1)
			answer, err := Ask(t.Context(), system, clock, pid, time.Second+late, time.Second)
			inTime, timedOut := answer == s.answer && err == nil, answer == nil && errors.Is(err, actor.ErrTimeout)
			if right := late <= 0 && inTime || late >= 0 && timedOut; !right {
				t.Fatalf("an answer that is %v late gives %v, %v", late, answer, err)
			}
			s.sending.Wait()
		}
		if _, err := Ask(t.Context(), system, clock, system.NewLocalPID("nobody"), &pb.Call{}, time.Second); !errors.Is(err, actor.ErrDeadLetter) {
			t.Errorf("an actor that does not exist gives %v", err)
		}
		for _, bucket := range system.ProcessRegistry.LocalPIDs.LocalPIDs {
			for _, id := range bucket.Keys() {
				if strings.HasPrefix(id, "request") {
					t.Errorf("%s is left", id)
				}
			}
		}
		time.Sleep(time.Minute) // the simulated one, in which the dead letters' throttle ends
	})
}
