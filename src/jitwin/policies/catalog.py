"""The policies that a study file can name with `use`."""

from typing import Annotated, Any

from pydantic import SerializeAsAny, ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

from jitwin.core.errors import suggest
from jitwin.core.users_code import is_users
from jitwin.policies.arms import ArmsSettings
from jitwin.policies.bandit import BanditSettings
from jitwin.policies.base import PolicySettings
from jitwin.policies.dqn import DQNSettings, RecommenderSettings
from jitwin.policies.fixed import ConstantSettings, RandomSettings
from jitwin.policies.linear_td import LinearTDSettings
from jitwin.policies.oracle import OracleSettings
from jitwin.policies.own import OwnPolicySettings
from jitwin.policies.rlsvi import RLSVISettings
from jitwin.policies.rule import RuleSettings
from jitwin.policies.tabular import TabularSettings
from jitwin.policies.thompson import presets
from jitwin.policies.thompson.settings import ThompsonSettings
from jitwin.policies.two_stage import TwoStageSettings

POLICIES: dict[str, type[PolicySettings]] = {
    "constant": ConstantSettings,
    "random": RandomSettings,
    "rule": RuleSettings,
    "thompson": ThompsonSettings,
    "heartsteps": presets.HeartStepsSettings,
    "oralytics": presets.OralyticsSettings,
    "rebandit": presets.ReBanditSettings,
    "intelligent_pooling": presets.IntelligentPoolingSettings,
    "rlsvi": RLSVISettings,
    "epsilon_greedy": BanditSettings,
    "q_learning": TabularSettings,
    "sarsa": TabularSettings,
    "linear_td": LinearTDSettings,
    "dqn": DQNSettings,
    "recommender": RecommenderSettings,
    "ucb": ArmsSettings,
    "thompson_arms": ArmsSettings,
    "two_stage": TwoStageSettings,
    "oracle": OracleSettings,
}


def _by_use(table: Any, _: ValidatorFunctionWrapHandler, info: ValidationInfo) -> PolicySettings:
    use = table.get("use") if isinstance(table, dict) else None
    if is_users(use):
        return OwnPolicySettings.model_validate(table, context=info.context)
    if not isinstance(use, str):
        raise ValueError(f"should be a table whose key `use` is one of: {', '.join(POLICIES)}.")
    if use not in POLICIES:
        raise ValueError(f"there is no policy '{use}'. {suggest(use, POLICIES)}")
    return POLICIES[use].model_validate(table, context=info.context)


AnyPolicy = SerializeAsAny[Annotated[PolicySettings, WrapValidator(_by_use)]]
