// The types of tickmesh_client.h, whose comments say what each field means. The structs are blittable, so a flag is a byte.
#nullable enable
#pragma warning disable CS0649 // the library fills the fields
using System;

namespace Tickmesh
{
    public enum Code
    {
        Ok, Invalid, BadToken, Expired, WrongGame, WrongProtocol, Full, Unavailable, NotFound, Ended, Removed,
        Replaced, Busy, Overflow, Closed, Refused, Null, InUse, Internal, GameFailed,
    }

    public enum Fate { Final, Late, Stale, Ended, Unknown }

    public enum State { Connecting, Connected, Reconnecting, Ended }

    public enum Phase { Waiting, Running, Paused, Ended }

    public sealed class TickmeshException : Exception
    {
        public TickmeshException(Code code, string message) : base(message) => Code = code;

        public Code Code { get; }
    }

    public struct Vector { public int X, Y, Z; }

    /// <summary>One object of the game at a tick.</summary>
    public unsafe struct Entity
    {
        public uint Id;
        public ushort Kind, Owner;
        public Vector Pos, Vel, Acc;
        public ushort Angle;
        public byte Teleports;
        private byte avatar;
        private fixed int fields[6];

        public readonly bool IsAvatar => avatar != 0;

        public readonly int Field(int index) => fields[Native.Check(index, 6)];

        public void SetField(int index, int value) => fields[Native.Check(index, 6)] = value;
    }

    /// <summary>An entity as it is to be drawn. The angle is in radians.</summary>
    public struct Drawn
    {
        public double X, Y, Z, Angle;
        public Entity State;
    }

    public unsafe struct Text
    {
        private uint size;
        private fixed byte bytes[64];

        public readonly int Length => (int)size;

        public readonly byte this[int index] => bytes[Native.Check(index, Length)];

        public override readonly string ToString()
        {
            fixed (byte* data = bytes) return System.Text.Encoding.UTF8.GetString(data, Length);
        }
    }

    /// <summary>What an entity has beyond its six fields.</summary>
    public unsafe struct Extras
    {
        private fixed int more[32];
        private fixed int own[32];
        public Text Text;

        public readonly int More(int index) => more[Native.Check(index, 32)];

        public readonly int Private(int index) => own[Native.Check(index, 32)];

        public void SetMore(int index, int value) => more[Native.Check(index, 32)] = value;

        public void SetPrivate(int index, int value) => own[Native.Check(index, 32)] = value;
    }

    /// <summary>The part of the view that belongs to no entity.</summary>
    public unsafe struct Globals
    {
        private fixed int fields[32];
        public Text Text;

        public readonly int Field(int index) => fields[Native.Check(index, 32)];
    }

    public unsafe struct Controls
    {
        public uint Buttons;
        private uint size;
        private fixed byte data[64];

        public readonly int Length => (int)size;

        public readonly byte this[int index] => data[Native.Check(index, Length)];
    }

    public readonly struct PlayerInput
    {
        public readonly ushort Seat;
        public readonly Controls Controls;
    }

    public struct Outcome
    {
        public ulong Action;
        public Fate Fate;
        public uint Tick;
    }

    /// <summary>A simulated bad link, for testing.</summary>
    public struct Link
    {
        public uint RttMs, JitterMs;
        public double Loss;
    }

    /// <summary>The numbers of a client's status. Times are in seconds.</summary>
    public readonly struct Status
    {
        public readonly State State;
        public readonly Phase Phase;
        public readonly ushort Seat;
        private readonly byte stateReplication, hasTime;
        public readonly uint Visitor;
        public readonly double Time;
        public readonly ulong Seed;
        public readonly uint Epoch, ShownTick, SealedTick, FinalTick, Pending, Reconnects, Rollbacks;
        public readonly uint HashesChecked, Desyncs, Corrections;
        public readonly double Rtt, Uncertainty, ViewDelay, Response, Confirm;
        public readonly ulong BytesSent, BytesReceived;

        public bool StateReplication => stateReplication != 0;

        public bool HasTime => hasTime != 0;
    }

    /// <summary>A copy of the names in a client's status.</summary>
    public sealed class Details
    {
        public readonly string Match, Game, Version, Mode, Team, Node, Gateway, Reason, Detail;
        public readonly ushort[] WaitingFor;

        internal Details(in Native.Names n)
        {
            (Match, Game, Version) = (Native.String(n.Match), Native.String(n.Game), Native.String(n.Version));
            (Mode, Team, Node) = (Native.String(n.Mode), Native.String(n.Team), Native.String(n.Node));
            (Gateway, Reason, Detail) = (Native.String(n.Gateway), Native.String(n.Reason), Native.String(n.Detail));
            WaitingFor = n.WaitingFor.As<ushort>().ToArray();
        }
    }
}
