package notify

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/findings"
)

func TestEveryKindOfReceiverIsGivenTheViewThatExplainsAnAlert(t *testing.T) {
	a := settings{Alerts: config.Alerts{StatusURL: "http://weir1:4580"}}.alert(findings.Finding{Code: findings.NoStandby, Pool: "eu"})
	for kind, format := range formats {
		body, err := json.Marshal(format.body([]alert{a}, time.Now()))
		if err != nil || !strings.Contains(string(body), "http://weir1:4580/#/masters?pool=eu") {
			t.Errorf("%s: %s, %v", kind, body, err)
		}
	}
}
