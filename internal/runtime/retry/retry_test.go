package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhatEndsTheTries(t *testing.T) {
	passing, lasting := errors.New("passing"), errors.New("lasting")
	for name, test := range map[string]struct {
		limit, deadline time.Duration
		third           error
		tries           int
		want            []error
	}{
		"success":       {0, time.Hour, nil, 3, nil},
		"another error": {0, time.Hour, lasting, 3, []error{lasting}},
		"the limit":     {4500 * time.Millisecond, time.Hour, passing, 5, []error{passing}},
		"the context":   {0, 6500 * time.Millisecond, passing, 7, []error{passing, context.DeadlineExceeded}},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), test.deadline)
			defer cancel()
			tries := 0
			err := Policy{Every: time.Second, For: test.limit, If: func(err error) bool { return errors.Is(err, passing) }}.Do(ctx, func() error {
				tries++
				if tries == 3 {
					return test.third
				}
				return passing
			})
			if want := errors.Join(test.want...); tries != test.tries || (err == nil) != (want == nil) || err != nil && err.Error() != want.Error() {
				t.Errorf("%s: %d tries, and %v", name, tries, err)
			}
		})
	}
}
